"""Keeping Enso running: the OS service, doctor, backup and updates."""
