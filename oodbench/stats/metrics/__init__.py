"""The metrics: numbers that say how well scores or heat maps separate good from bad."""
