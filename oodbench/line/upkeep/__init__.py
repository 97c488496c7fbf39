"""`oodbench evaluate` and `oodbench update`: checks a bundle on new parts, and teaches it more."""
