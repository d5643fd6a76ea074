"""One module per top-level command, each defining a click command of its own name."""
