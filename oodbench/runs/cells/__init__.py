"""Computes one cell: a detector with its parameters, one seed and one fold."""
