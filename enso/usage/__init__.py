"""What providers have spent. The daily budget is in `enso.runs.budget`."""
