"""The commands that people send in a chat. `base` says how one is declared."""
