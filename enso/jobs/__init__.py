"""Scheduled and stage jobs, and their runs."""
