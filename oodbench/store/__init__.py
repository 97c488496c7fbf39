"""Keys, atomic files, the cache and the run directory."""
