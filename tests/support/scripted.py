"""A provider CLI that speaks Claude Code's protocol and obeys lines of its prompt.

    SAY: text     answer with this (the default answer is "ok")
    RUN: command  run it in a shell, in a new session as real CLIs do, and answer with its output
    ASK: command  the same, if permission is given; otherwise answer "denied"
    USE: name json  ask to use this tool, as for a question or a plan, and answer with the response
    SLEEP: n      wait
    FAIL: text    end with this error
    EMIT: json    print this line

Each turn is appended to $ENSO_HOME/calls.jsonl. Indented lines are data, and are not obeyed.
With --input-format it stays for more turns, and a message sent during one joins it.
"""

import json
import os
import select
import sys
import time

argv = sys.argv[1:]
home = os.environ["ENSO_HOME"]
flags = dict(zip(argv, argv[1:], strict=False))  # noqa: RUF007
session = flags.get("--resume") or flags.get("--session-id")
live, unread, joined = "--input-format" in argv, bytearray(), []


def emit(**line):
    print(json.dumps(line), flush=True)


def fail(text):
    emit(type="result", is_error=True, result=text)
    sys.exit(text)


def receive(patience=None):
    """The next message on stdin, or None at its end or when patience runs out."""
    while b"\n" not in unread:
        if not select.select([0], [], [], patience)[0] or not (chunk := os.read(0, 1 << 20)):
            return None
        unread.extend(chunk)
    line, _, unread[:] = unread.partition(b"\n")
    return json.loads(line)


def accept(message):
    if "--replay-user-messages" in argv:
        emit(**message, isReplay=True)
    return message["message"]["content"]


def permitted(command):
    is_asking = "--permission-prompt-tool" in argv
    return is_asking and may_use("Bash", {"command": command})["behavior"] == "allow"


def may_use(tool, arguments):
    request = {"subtype": "can_use_tool", "tool_name": tool, "input": arguments}
    emit(type="control_request", request_id="question", request=request)
    while (message := receive() or sys.exit(1))["type"] != "control_response":
        joined.append(message)
    return message["response"]["response"]


def control(message):
    """Agree to whatever Enso requests, and append the request to $ENSO_HOME/controls.jsonl."""
    with open(f"{home}/controls.jsonl", "a") as log:
        log.write(json.dumps(message["request"]) + "\n")
    response = {"subtype": "success", "request_id": message["request_id"]}
    emit(type="control_response", response=response)


def run(command, ask):
    import subprocess

    tool = {"type": "tool_use", "name": "Bash", "input": {"command": command}}
    emit(type="assistant", message={"content": [tool]})
    if ask and not permitted(command):
        return "denied"
    ran = subprocess.run(
        command, shell=True, input=b"", capture_output=True, start_new_session=True
    )
    output = (ran.stdout + ran.stderr).decode().strip()
    emit(type="user", message={"content": [{"type": "tool_result", "content": output}]})
    return output


def orders(prompt):
    yield from prompt.splitlines()
    while live and (message := joined.pop(0) if joined else receive(0)):
        yield from accept(message).splitlines()


def obey(prompt):
    answer = "ok"
    for line in orders(prompt):
        verb, _, rest = line.partition(": ")
        if verb == "SAY":
            answer = rest.replace("\\n", "\n")
        elif verb == "SLEEP":
            time.sleep(float(rest))
        elif verb == "FAIL":
            fail(rest)
        elif verb == "EMIT":
            print(rest, flush=True)
        elif verb == "USE":
            tool, _, arguments = rest.partition(" ")
            response = may_use(tool, json.loads(arguments))
            answers = response.get("updatedInput", {}).get("answers")
            answer = " / ".join(answers.values()) if answers else response.get("message", "allowed")
        elif verb in ("RUN", "ASK"):
            answer = run(rest, ask=verb == "ASK")
    return answer


def take_turn(prompt):
    call = {"argv": argv, "prompt": prompt, "cwd": os.getcwd(), "env": dict(os.environ)}
    with open(f"{home}/calls.jsonl", "ab", buffering=0) as log:
        log.write(json.dumps(call | {"pid": os.getpid(), "session": session}).encode() + b"\n")
    if "--resume" in argv and os.path.exists(f"{home}/sessions-are-gone"):
        fail(f"No conversation found with session ID: {session}")
    emit(type="system", subtype="init", session_id=session)
    answer = obey(prompt)
    usage = {"input_tokens": 80, "cache_read_input_tokens": 20, "output_tokens": 10}
    with open(f"{home}/calls.jsonl") as calls:
        turns = sum(row.endswith(f'"session": "{session}"}}\n') for row in calls)
    emit(type="result", result=answer, session_id=session, usage=usage, total_cost_usd=turns / 100)


if argv in (["auth", "status"], ["login", "status"], ["models"]):  # The doctor asks this.
    print(json.dumps({"loggedIn": not os.path.exists(f"{home}/signed-out")}))
elif live:
    while first := receive():
        if first["type"] == "control_request":
            control(first)
        else:
            take_turn(accept(first))
else:
    take_turn(sys.stdin.read())
