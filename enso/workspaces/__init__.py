"""The directories agents work in, and the audit of their layout."""
