"""An ACP agent with only the four basic methods. It counts the prompts of its session."""

import json
import sys
from pathlib import Path

history = Path("history.json")


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def say(text):
    update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
    send(method="session/update", params={"sessionId": "only", "update": update})


for line in sys.stdin:
    request = json.loads(line)
    method = request["method"]
    if method == "initialize":
        result = {
            "protocolVersion": 1,
            "agentCapabilities": {"loadSession": "--no-load" not in sys.argv},
        }
    elif method == "session/new":
        history.write_text("[]")
        result = {"sessionId": "only"}
    elif method == "session/load":
        for answer in json.loads(history.read_text()):
            say(answer)
        result = None
    elif method == "session/prompt":
        answers = json.loads(history.read_text())
        answers.append(f"Answer {len(answers) + 1}.")
        history.write_text(json.dumps(answers))
        say(answers[-1])
        result = {"stopReason": "end_turn"}
    else:
        send(id=request.get("id"), error={"code": -32601, "message": "Method not found"})
        continue
    send(id=request["id"], result=result)
