"""The door through which outside events reach a job's queue."""
