"""The command line. It parses, calls an operation and prints."""
