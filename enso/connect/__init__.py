"""Pairing the owner's Slack or Telegram account with this home."""
