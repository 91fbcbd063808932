"""Other front ends: ACP, the MCP server, batch and the gate."""
