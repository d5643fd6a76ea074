"""Inviting other people, each to a workspace of their own."""
