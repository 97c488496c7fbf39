"""Divides samples into training, holdout and test sets."""
