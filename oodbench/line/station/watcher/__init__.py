"""`oodbench score --watch`: from the events of a folder to verdicts in the log and in a table."""
