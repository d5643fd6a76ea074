"""The ways in which Enso talks to an agent CLI. Each provider names those that it speaks."""
