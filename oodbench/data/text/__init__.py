"""Sentences as a kind of sample."""
