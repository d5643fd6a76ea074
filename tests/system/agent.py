"""An ACP agent that runs the last `RUN:` line of its prompt, and answers with the output."""

import json
import re
import subprocess
import sys


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def answer(prompt):
    text = "\n".join(block.get("text", "") for block in prompt)
    command = ["echo ok", *re.findall(r"(?m)^RUN: (.*)", text)][-1]
    done = subprocess.run(command, shell=True, input="", capture_output=True, text=True)
    content = {"type": "text", "text": done.stdout + done.stderr}
    update = {"sessionUpdate": "agent_message_chunk", "content": content}
    send(method="session/update", params={"sessionId": "only", "update": update})


for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "session/prompt":
        answer(request["params"]["prompt"])
    results = {
        "initialize": {"protocolVersion": 1, "agentCapabilities": {}},
        "session/new": {"sessionId": "only"},
        "session/prompt": {"stopReason": "end_turn"},
    }
    if request["method"] in results:
        send(id=request["id"], result=results[request["method"]])
    else:
        send(id=request.get("id"), error={"code": -32601, "message": "Method not found"})
