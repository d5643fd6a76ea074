"""The agent CLIs: one module each, and the turn runner they share."""
