"""`oodbench run`: loads a protocol, plans its cells, computes those that are missing, and publishes the results."""
