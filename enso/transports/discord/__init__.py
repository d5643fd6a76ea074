"""Discord, over its gateway and its HTTP API."""
