"""The home directory: its paths, its bundled files, its secrets and its log."""
