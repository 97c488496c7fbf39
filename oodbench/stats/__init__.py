"""Metrics, intervals and tests, from per-sample scores alone."""
