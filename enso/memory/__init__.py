"""Messages, episodes and notes, and searching them."""
