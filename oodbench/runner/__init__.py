"""Plans the cells of a protocol and executes those that are missing."""
