"""The production line: a fitted detector with its threshold, from export to verdicts."""
