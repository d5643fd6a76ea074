"""Pairing the owner's chat account with this home."""
