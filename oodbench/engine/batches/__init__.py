"""Turns samples into the batches that a detector declares in `needs`."""
