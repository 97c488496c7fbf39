"""`oodbench.load`: opens a bundle, and gives verdicts with it."""
