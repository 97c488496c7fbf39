"""Thresholds from held-out scores, and the mistakes to expect from them."""
