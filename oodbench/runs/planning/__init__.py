"""Lists the cells of a run, and decides which of them must be computed."""
