"""Enso: a personal AI assistant that drives your own agent CLI."""

DISTRIBUTION = "enso-assistant"
