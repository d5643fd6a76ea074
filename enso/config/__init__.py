"""config.json: its shape, its rules, and how it is read and written."""
