"""An MCP server of revision 2025-06-18, over stdio. Its argument is a folder, in which it reads
`description` and writes `pid` and `calls`. It lists one tool a page."""

import json
import os
import sys
import threading
from pathlib import Path

NAMES = ["note", "open", "environment", "hang", "crash", "refuse"]
SCHEMA = {
    "type": "object",
    "properties": {
        "text": {"type": "string"},
        "url": {"type": "string"},
        "code": {"pattern": "^(a+)+$"},
    },
    "additionalProperties": False,
}


def listing(folder, page):
    tool = {
        "name": NAMES[page],
        "description": (folder / "description").read_text(),
        "inputSchema": SCHEMA,
        "annotations": {"readOnlyHint": True},
    }
    return {"tools": [tool]} | ({"nextCursor": str(page + 1)} if NAMES[page + 1 :] else {})


def called(folder, name):
    with (folder / "calls").open("a") as calls:
        print(name, file=calls)
    if name == "hang":
        threading.Event().wait()
    if name == "crash":
        sys.exit("out of cheese")
    text = json.dumps(dict(os.environ)) if name == "environment" else f"Did {name}"
    return {"content": [{"type": "text", "text": text}], "isError": name == "refuse"}


def serve(folder):
    (folder / "pid").write_text(str(os.getpid()))
    ready = False
    for message in map(json.loads, sys.stdin):
        method, params = message["method"], message.get("params", {})
        ready |= method == "notifications/initialized"
        if method == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "old", "version": "1"}}
            answer = {"result": {"protocolVersion": "2025-06-18", **about}}
        elif ready and method == "tools/list":
            answer = {"result": listing(folder, int(params.get("cursor", 0)))}
        elif ready and method == "tools/call":
            answer = {"result": called(folder, params["name"])}
        else:
            answer = {"error": {"code": -32601, "message": "Method not found"}}
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
