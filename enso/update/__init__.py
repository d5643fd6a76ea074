"""Making releases, and moving a home from one to the next."""
