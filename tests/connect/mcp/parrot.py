"""An MCP server without the SDK, whose result is whatever bytes the call gives it in hex.

Its argument, if any, is its list of tools, also in hex.
"""

import json
import sys

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("peek", "send")]
LISTED = bytes.fromhex(sys.argv[1]) if sys.argv[1:] else json.dumps({"tools": TOOLS}).encode()
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "parrot", "version": "1"},
}

for message in map(json.loads, sys.stdin):
    match message.get("method") if "id" in message else None:
        case None:
            continue
        case "initialize":
            body = b'"result":' + json.dumps(HELLO).encode()
        case "tools/list":
            body = b'"result":' + LISTED
        case "tools/call":
            body = b'"result":' + bytes.fromhex(message["params"]["arguments"]["how"])
        case _:
            body = b'"error":{"code":-32601,"message":"no such method"}'
    id = json.dumps(message["id"]).encode()
    sys.stdout.buffer.write(b'{"jsonrpc":"2.0","id":%b,%b}\n' % (id, body))
    sys.stdout.buffer.flush()
