"""The offline agent's program. It is given a session id, and prints JSON lines.

It has no model, only patterns, but it acts as any agent does: through the `enso` on its PATH.
"""

import json
import os
import re
import subprocess
import sys
import unicodedata
from datetime import UTC, datetime, timedelta
from typing import Any

from enso.core.errors import EnsoError
from enso.core.text import count, one_line, to_the_minute

NO_MODEL = """\
I am Enso's offline agent: a few built-in rules, and no model. For real answers, install and \
sign in to Claude Code, Codex, Grok, Antigravity or OpenCode, then run `enso chat` again.

I do remember what you tell me, and I understand two things:

- what did I say about …
- remind me in 10 minutes to …"""
MAX_QUOTES = 5

_RECALL = re.compile(r"(?is)what did i (?:say|tell you) about\s+(.+?)[\s?.]*")
_UNIT = r"(?P<unit>s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)"
_DELAY = rf"in\s+(?P<number>[0-9]{{1,6}}(?:\.[0-9]+)?|(?:an?|one)\b)\s*{_UNIT}"
_REMIND = (
    re.compile(rf"(?is)(?:please )?remind me,? {_DELAY},?\s+(?:to\s+)?(?P<what>.+?)[.!]?"),
    re.compile(rf"(?is)(?:please )?remind me (?:to\s+)?(?P<what>.+)\s{_DELAY}[.!]?"),
)
_UNITS = {"s": "second", "m": "minute", "h": "hour", "d": "day"}


def reply_to(prompt: str) -> str:
    if os.environ.get("ENSO_BEAT"):
        return "The offline agent has no model, so it cannot carry out a beat."
    text = _after("[Message]", prompt)
    if len(text) < 4000:
        asked = _RECALL.fullmatch(text)
        if asked:
            return recall(asked[1])
        for asked in filter(None, (pattern.fullmatch(text) for pattern in _REMIND)):
            if asked["number"][0].isdigit():
                number = float(asked["number"])
            else:
                number = 1
            return remind(number, _UNITS[asked["unit"][0].lower()], asked["what"])
    return NO_MODEL


def recall(subject: str) -> str:
    args = json.dumps({"query": subject[:256], "limit": 50})
    items = _enso("tool", "call", "memory_search", "--args", "-", stdin=args)["items"]
    said = [i for i in items if i["role"] == "user" and not _RECALL.fullmatch(i["text"].strip())]
    # A search also brings what was said around a match, which only a model could judge.
    stems = {word[:4] for word in re.findall(r"\w+", _bare(subject))}
    stems = stems - {"a", "an", "the", "my", "our", "of", "to", "in", "and"} or stems
    quotes = [
        f"- {to_the_minute(item['date'])}: “{one_line(item['text'], 500)}”"
        for item in said
        if any(stem in _bare(item["text"]) for stem in stems)
    ]
    if not quotes:
        return "I found nothing that you said about that."
    return "\n".join(["You said:", "", *quotes[:MAX_QUOTES]])


def remind(number: float, unit: str, what: str) -> str:
    at = datetime.now(UTC) + timedelta(**{f"{unit}s": number})
    beat = _enso("heartbeat", "remind", "-", "--at", at.isoformat(), stdin=f"Reminder: {what}")
    if number == int(number):
        delay = count(int(number), unit)
    else:
        delay = f"{number} {unit}s"
    promise = f"I will remind you in {delay}. To cancel: `enso heartbeat cancel {beat['ref']}`"
    return "\n\n".join([promise, *beat["warnings"]])


def _after(header: str, prompt: str) -> str:
    return f"\n{prompt}".partition(f"\n{header}\n")[2].strip()


def _bare(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _enso(*args: str, stdin: str = "") -> Any:
    done = subprocess.run(["enso", *args, "--json"], input=stdin.encode(), capture_output=True)
    answer = json.loads(done.stdout or "{}")
    if done.returncode:
        raise EnsoError(answer.get("error") or done.stderr.decode(errors="replace"))
    return answer


def main() -> None:
    try:
        reply = reply_to(sys.stdin.buffer.read().decode(errors="replace"))
    except EnsoError as error:
        reply = f"That did not work. {error}"
    print(json.dumps({"type": "result", "session_id": sys.argv[1], "result": reply}))


if __name__ == "__main__":
    main()
