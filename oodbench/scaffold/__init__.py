"""`oodbench new-plugin`: the package that a plugin starts from."""
