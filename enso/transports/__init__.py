"""The chat platforms and the terminal, behind one interface."""
