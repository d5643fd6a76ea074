"""Erasing something for good, wherever Enso holds it."""
