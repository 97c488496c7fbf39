"""Leaderboards and figures, from a run directory alone. Needs no torch."""
