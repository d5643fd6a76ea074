"""How Enso sits on a machine: its installed releases, and the OS units that start it."""
