"""Markdown notes in the shared root and in each workspace. The files are the only truth."""
