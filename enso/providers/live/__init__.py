"""Providers that stay alive and are written to: for approvals, steering and warm processes."""
