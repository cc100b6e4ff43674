"""An MCP server whose tools write what they do to a file, and then go wrong on request."""

import json
import os
from pathlib import Path

import anyio
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server


async def list_tools(context, params):
    first = params is None or params.cursor is None
    names = ["peek", "wipe"] if first else ["send"]
    tools = [types.Tool(name=name, input_schema={"type": "object"}) for name in names]
    return types.ListToolsResult(tools=tools, next_cursor="rest" if first else None)


async def call_tool(context, params):
    with Path("effects").open("a") as file:
        key = (params.meta or {}).get("idempotencyKey")
        print(json.dumps([params.name, params.arguments, key]), file=file)
    how = params.arguments.get("how")
    if how == "die":
        os._exit(1)
    if how == "raise":
        raise MCPError(types.INTERNAL_ERROR, "it broke")
    text = {"error": "disk full", "decline": "Declined: no"}.get(how)
    return types.CallToolResult(
        content=[types.TextContent(text=text or "done")],
        structured_content={"count": 1},
        is_error=text is not None,
    )


async def main():
    server = Server("upstream", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


anyio.run(main)
