"""Outside MCP servers, which Enso runs itself and offers to every agent."""
