"""Protocol files: their schema, and how they are read and combined."""
