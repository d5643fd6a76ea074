"""Antigravity. Written from its documentation; the real CLI has not been run."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from enso.config.agents import embedded_effort
from enso.core.errors import check_size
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

_LONGEST_ARGUMENT = 120 * 1024  # Linux refuses one of 128 KiB.


class Antigravity(Provider):
    name = "agy"
    title = "Antigravity"
    sign_in = "agy"
    suggested_model = "gemini-3.1-pro-high"
    safe_means = "its own permission rules apply, and a tool that would need approval is refused"

    def command(self, launch: Launch) -> Command:
        argv = [launch.program, "--output-format", "stream-json" if launch.structured else "text"]
        argv += ["--model", launch.agent.model, "--print-timeout", "24h", *launch.args]
        if not embedded_effort(launch.agent):
            argv += ["--effort", launch.agent.effort]
        argv += ["--conversation", launch.resume] if launch.resume else _project_flags(launch)
        if len(launch.prompt.encode()) <= _LONGEST_ARGUMENT:
            return Command([*argv, f"--prompt={launch.prompt}"], "")
        if not launch.structured:
            check_size("A batch prompt for agy", len(launch.prompt.encode()), _LONGEST_ARGUMENT)
        message = {"event": "user", "message": {"content": launch.prompt}}
        return Command([*argv, "--input-format", "stream-json"], json.dumps(message) + "\n")

    def events(self, line: dict[str, Any]) -> Iterator[Event]:
        match line:
            case {"event": "init", "conversation_id": session} if session:
                yield SessionSeen(str(session))
            case {"event": "step_update", "step_update": {"tool_name": str(tool)} as step} if tool:
                yield ToolUsed(tool, gist(step.get("tool_info", {}).get("parameters")))
            case {"event": "step_update"}:
                yield Working()
            case {"event": "result", "result": dict(result)}:
                usage = result.get("usage") or {}
                counters = ("input_tokens", "cache_read_tokens", "output_tokens")
                yield Spent(totals=Usage(*map(usage.get, counters)))
                yield from (Refused(str(action)) for action in result.get("denied_actions") or ())
                if result.get("status") == "SUCCESS":
                    yield Said(result.get("response") or "")
                else:
                    yield Failed(str(result.get("error") or result.get("status")))


def _project_flags(launch: Launch) -> list[str]:
    """Some versions ignore the working directory unless it is a project in their catalog."""
    names = [json.dumps(name).encode() for name in (str(launch.cwd), launch.cwd.as_uri())]
    for entry in sorted(Path(launch.env.get("HOME", "/")).glob(".gemini/config/projects/*.json")):
        if any(name in entry.read_bytes() for name in names):
            return ["--project", entry.stem]
    return ["--new-project"]
