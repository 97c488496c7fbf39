"""Builds, loads and checks the networks that detectors share, and caches their outputs."""
