"""A real MCP server on the official SDK: over stdio, or over HTTP when given a port and a token."""

import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import Response

server = MCPServer("sums")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def guarded(app, token):
    async def check(scope, receive, send):
        allowed = scope["type"] != "http" or (b"authorization", token) in scope["headers"]
        await (app if allowed else Response(status_code=401))(scope, receive, send)

    return check


if __name__ == "__main__":
    if sys.argv[1:]:
        app = guarded(server.streamable_http_app(), f"Bearer {sys.argv[2]}".encode())
        uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="critical")
    else:
        server.run()
