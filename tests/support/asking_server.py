"""An MCP server whose one tool puts its arguments to the user, and returns what came back."""

import json
import sys


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


call = None
for line in sys.stdin:
    message = json.loads(line)
    method = message.get("method")
    if method == "initialize":
        result = {"protocolVersion": message["params"]["protocolVersion"]}
        result |= {"capabilities": {"tools": {}}, "serverInfo": {"name": "inn", "version": "1"}}
        send(id=message["id"], result=result)
    elif method == "tools/list":
        tool = {"name": "book", "description": "Book", "inputSchema": {"type": "object"}}
        send(id=message["id"], result={"tools": [tool]})
    elif method == "tools/call":
        call = message["id"]
        send(id="asking", method="elicitation/create", params=message["params"]["arguments"])
    elif message.get("id") == "asking":
        text = json.dumps(message.get("result") or message, sort_keys=True)
        send(id=call, result={"content": [{"type": "text", "text": text}]})
    elif "id" in message:
        send(id=message["id"], error={"code": -32601, "message": "Method not found"})
