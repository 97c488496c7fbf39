"""`oodbench.fit`: one detector on a user's model and data, with no protocol, and the `Fitted` that it returns."""
