"""`oodbench.fit`: one detector on a user's model and tensors, with no protocol."""
