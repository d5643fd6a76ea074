"""The task board: work that is accepted on evidence."""
