"""Slack, Telegram and the terminal, behind one interface."""
