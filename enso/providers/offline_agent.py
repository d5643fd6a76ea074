"""The offline agent's program. Given a session id it prints JSON lines, and otherwise text."""

import json
import sys

NO_MODEL = (
    "I am Enso's offline agent: a few built-in rules, and no model. For real answers, install and "
    "sign in to Claude Code, Codex, Grok, Antigravity or OpenCode, then run `enso chat` again."
)


def reply_to(prompt: str) -> str:
    return NO_MODEL


def main() -> None:
    reply = reply_to(sys.stdin.read())
    if sys.argv[1:]:
        print(json.dumps({"type": "result", "session_id": sys.argv[1], "result": reply}))
    else:
        print(reply)


if __name__ == "__main__":
    main()
