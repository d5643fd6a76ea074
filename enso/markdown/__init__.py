"""Reading a reply's Markdown once, into blocks that any platform can draw."""
