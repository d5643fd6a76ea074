"""Skills in their three scopes."""
