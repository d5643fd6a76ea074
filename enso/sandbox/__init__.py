"""What an agent, and whatever Enso runs on its files, can reach."""
