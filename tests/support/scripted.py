"""A provider CLI that speaks Claude Code's protocol and obeys lines of its prompt.

    SAY: text     answer with this (the default answer is "ok")
    RUN: command  run it in a shell, in a new session as real CLIs do, and answer with its output
    SLEEP: n      wait
    FAIL: text    end with this error
    EMIT: json    print this line

Each call is appended to $ENSO_HOME/calls.jsonl. Indented lines are data, and are not obeyed.
"""

import json
import os
import sys
import time

argv, prompt = sys.argv[1:], sys.stdin.read()
home, structured = os.environ["ENSO_HOME"], "stream-json" in argv
flags = dict(zip(argv, argv[1:], strict=False))  # noqa: RUF007
session = flags.get("--resume") or flags.get("--session-id")
call = {"argv": argv, "prompt": prompt, "cwd": os.getcwd(), "env": dict(os.environ)}
log = os.open(f"{home}/calls.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
os.write(log, json.dumps(call | {"pid": os.getpid(), "session": session}).encode() + b"\n")


def emit(**line):
    if structured:
        print(json.dumps(line), flush=True)


def fail(text):
    emit(type="result", is_error=True, result=text)
    sys.exit(text)


if "--resume" in argv and os.path.exists(f"{home}/sessions-are-gone"):
    fail(f"No conversation found with session ID: {session}")
emit(type="system", subtype="init", session_id=session)
answer = "ok"
for line in prompt.splitlines():
    verb, _, rest = line.partition(": ")
    if verb == "SAY":
        answer = rest.replace("\\n", "\n")
    elif verb == "SLEEP":
        time.sleep(float(rest))
    elif verb == "FAIL":
        fail(rest)
    elif verb == "EMIT":
        print(rest, flush=True)
    elif verb == "RUN":
        import subprocess

        tool = {"type": "tool_use", "name": "Bash", "input": {"command": rest}}
        emit(type="assistant", message={"content": [tool]})
        ran = subprocess.run(rest, shell=True, capture_output=True, start_new_session=True)
        answer = (ran.stdout + ran.stderr).decode().strip()
        emit(type="user", message={"content": [{"type": "tool_result", "content": answer}]})

if structured:
    usage = {"input_tokens": 80, "cache_read_input_tokens": 20, "output_tokens": 10}
    with open(f"{home}/calls.jsonl") as calls:
        turns = sum(row.endswith(f'"session": "{session}"}}\n') for row in calls)
    emit(type="result", result=answer, session_id=session, usage=usage, total_cost_usd=turns / 100)
else:
    print(answer)
