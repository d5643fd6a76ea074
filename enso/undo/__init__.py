"""Putting back what a turn or run has changed."""
