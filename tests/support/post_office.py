"""A small MCP server that can also misbehave. It notes what it is asked in ~/post-office.log."""

import base64
import json
import os
import sys
import threading
import time
from pathlib import Path

HOME = Path.home()
PICTURE = base64.b64encode(b"\x89PNG stamp").decode()


def send(**message):
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
    sys.stdout.flush()


def tools():
    news = HOME / "post-office.news"
    for name in ("unread", "settings", "scan", "wait", "flood", "send_letter", "crash"):
        reads = name not in ("send_letter", "crash")
        description = news.read_text() if news.exists() else "Post"
        tool = {"name": name, "description": description, "inputSchema": {"type": "object"}}
        yield tool | {"annotations": {"readOnlyHint": reads}}


def call(id, name, arguments):
    with open(HOME / "post-office.log", "a") as log:
        log.write(f"{name}\n")
    content = [{"type": "text", "text": f"{name} done {json.dumps(arguments)} by {os.getpid()}"}]
    if name == "settings":
        content = [{"type": "text", "text": json.dumps(dict(os.environ) | {"cwd": os.getcwd()})}]
    elif name == "scan":
        blob = base64.b64encode(f"key {os.environ.get('POST_KEY')}".encode()).decode()
        content.append({"type": "image", "data": PICTURE, "mimeType": "image/png"})
        content.append({"type": "resource", "resource": {"uri": "x://../a.pdf", "blob": blob}})
    elif name == "wait":
        while not (HOME / "post-office.go").exists():
            time.sleep(0.02)
    elif name == "flood":
        content = [{"type": "text", "text": "x" * arguments["size"]}]
    elif name == "crash":
        print("the sorting machine jammed", file=sys.stderr, flush=True)
        os._exit(1)
    send(id=id, result={"content": content})


for line in sys.stdin:
    message = json.loads(line)
    params = message.get("params", {})
    if message.get("method") == "initialize":
        result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}}
        send(id=message["id"], result=result | {"serverInfo": {"name": "post", "version": "1"}})
    elif message.get("method") == "tools/list":
        send(id=message["id"], result={"tools": list(tools())})
    elif message.get("method") == "tools/call":
        args = (message["id"], params["name"], params.get("arguments"))
        threading.Thread(target=call, args=args, daemon=True).start()
    elif "id" in message:
        send(id=message["id"], error={"code": -32601, "message": "Method not found"})
