"""The bundle file: what it holds, and how that is written and read."""
