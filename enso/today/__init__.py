"""The day at a glance, for the viewer, the command line and chat. It needs no model."""
