"""Serves a task over the Model Context Protocol. A task may import this without the MCP SDK."""

from peaslab.connect.mcp.result import ToolResult

__all__ = ["ToolResult"]
