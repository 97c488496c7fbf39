"""The files that a run leaves behind, and their records."""
