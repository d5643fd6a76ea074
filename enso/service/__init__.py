"""The long-running process: its supervision tree, control socket and clock."""
