"""Other front ends: MCP, ACP and batch."""
