"""What an agent may do without asking, and asking a person about the rest."""
