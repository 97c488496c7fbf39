"""Sampling errors, intervals and tests."""
