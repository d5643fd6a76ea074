"""Memory's SQL. Every read takes a Scope or a Reader, and applies it in the statement itself."""
