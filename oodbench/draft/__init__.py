"""`oodbench init`: from a folder or table of parts to a protocol. All guessing happens here."""
