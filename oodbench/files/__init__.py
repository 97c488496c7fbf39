"""Writes files safely: whole or not at all, never over a user's own, and without this machine's folders in them."""
