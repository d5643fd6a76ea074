"""Private Chrome profiles that a person signs in to once and an agent then drives."""
