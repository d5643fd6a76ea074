"""config.json as the platforms and the providers extend it."""
