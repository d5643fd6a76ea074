"""OpenCode."""

import json
import re
from collections.abc import Iterator
from typing import Any

from enso.providers.base import Command, Launch, Provider, gist
from enso.providers.model import (
    Event,
    Failed,
    Refused,
    Said,
    SessionSeen,
    Spent,
    ToolUsed,
    Usage,
    Working,
)

_CONFIG = "OPENCODE_CONFIG_CONTENT"


class OpenCode(Provider):
    name = "opencode"
    title = "OpenCode"
    sign_in = "opencode auth login"
    session_id = re.compile(r"ses_[A-Za-z0-9]{26}")
    suggested_model = "anthropic/claude-opus-4-5"
    safe_means = "its own permission rules apply, and by default those let it run any shell command"

    def command(self, launch: Launch) -> Command:
        argv = [launch.program, "run", *(["--format", "json"] if launch.structured else [])]
        argv += ["-m", launch.agent.model, "--variant", launch.agent.effort, *launch.args]
        argv += ["-s", launch.resume] if launch.resume else []
        env = {}
        if launch.tools and _CONFIG not in launch.env:  # The user's own value is left alone.
            env[_CONFIG] = json.dumps({"mcp": {"enso": {"type": "local", "command": launch.tools}}})
        return Command(argv, launch.prompt, env)

    def events(self, line: dict[str, Any]) -> Iterator[Event]:
        if "sessionID" in line:
            yield SessionSeen(str(line["sessionID"]))
        match line:
            case {"type": "step_start" | "reasoning"}:
                yield Working()
            case {"type": "text", "part": {"text": str(text)}}:
                yield Said(text)
            case {"type": "tool_use", "part": {"tool": str(tool), "state": dict(state)}}:
                rejected = "rejected permission" in str(state.get("error"))
                yield Refused(tool) if rejected else ToolUsed(tool, gist(state.get("input")))
            case {"type": "step_finish", "part": {"tokens": dict(tokens)} as part}:
                cache = tokens.get("cache", {})
                fresh = tokens.get("input", 0) + cache.get("write", 0)
                written = tokens.get("output", 0) + tokens.get("reasoning", 0)
                # It prices a model that it does not know at 0.
                yield Spent(Usage(fresh, cache.get("read"), written, part.get("cost") or None))
            case {"type": "error", "error": dict(error)}:
                data = error.get("data", {})
                detail = data.get("message") or error.get("name", "")
                yield Failed(f"{data.get('statusCode', '')} {detail}".strip())
