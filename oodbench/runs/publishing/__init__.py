"""Turns finished cells into the tables and the record of a run directory."""
