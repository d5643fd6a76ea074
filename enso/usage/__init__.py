"""What providers have spent, and the daily budget."""
