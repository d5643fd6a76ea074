"""Conversations: from an incoming message to its stored reply."""
