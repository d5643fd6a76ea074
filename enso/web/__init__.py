"""The read-only viewer: a process of its own, so it works while the service does not."""
