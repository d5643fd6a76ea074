"""Heartbeat: finite follow-ups and one-shot actions."""
