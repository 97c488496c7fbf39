"""The operator's page of `oodbench serve`: what it shows, the rejects that it keeps, and its updates."""
