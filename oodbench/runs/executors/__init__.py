"""Where cells are computed: in this process, in a worker process, or on Ray."""
