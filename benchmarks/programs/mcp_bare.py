"""A server on the SDK alone, with one read: `python mcp_bare.py [stdio|http|proxy]`."""

import asyncio
import json
import socket
import sys

import uvicorn
from mcp import Client, StdioServerParameters, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}


async def list_tools(context, params):
    return types.ListToolsResult(tools=[types.Tool(name="lookup", input_schema=SCHEMA)])


async def lookup(context, params):
    data = {"result": {"order": params.arguments["order"], "paid": 100}}
    content = [types.TextContent(text=json.dumps(data))]
    return types.CallToolResult(content=content, structured_content=data)


def server(on_call_tool):
    return Server(
        "bare",
        on_list_tools=list_tools,
        on_call_tool=on_call_tool,
        get_tool_input_schema=lambda name: SCHEMA,
    )


async def stdio(on_call_tool=lookup):
    bare = server(on_call_tool)
    async with stdio_server() as streams:
        await bare.run(*streams, bare.create_initialization_options())


async def proxy():
    """Forwards every call to another of these, with no checks and no record."""
    async with Client(StdioServerParameters(command=sys.executable, args=[__file__])) as client:
        await stdio(lambda _, params: client.session.call_tool(params.name, params.arguments))


async def http():
    app = server(lookup).streamable_http_app(stateless_http=True, json_response=True)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        print(f"Serving http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr)
        await uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none")).serve([listener])


asyncio.run({"stdio": stdio, "proxy": proxy, "http": http}[[*sys.argv, "stdio"][1]]())
