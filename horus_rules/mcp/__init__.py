"""The MCP server. See docs/mcp.md."""
