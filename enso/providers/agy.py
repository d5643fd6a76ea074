"""Antigravity. Written from its documentation; the real CLI has not been run.

Its print mode, which this module drives, cannot ask and has no flag that allows one command. So
a new home runs `agy acp` instead, as it would any other ACP agent.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attrs import evolve

from enso.config.agents import Agent
from enso.providers.acp_agents import acp_agent
from enso.providers.base import EDITS_AND_ENSO, Command, Launch, OwnFiles, Provider
from enso.providers.calls import gist
from enso.providers.launch import LineReader
from enso.providers.model import (
    Event,
    Failed,
    Finished,
    Refused,
    Said,
    SessionSeen,
    Spent,
    ToolCall,
    ToolUsed,
    Usage,
    Working,
)

_LONGEST_ARGUMENT = 120 * 1024  # Linux refuses one of 128 KiB.
_BYPASS = "--dangerously-skip-permissions"


class Antigravity(Provider):
    name = "agy"
    title = "Antigravity"
    sign_in = "run `agy`"
    top_effort = "high"
    safe_means = EDITS_AND_ENSO
    bypass_flags = (_BYPASS,)
    project_settings = (".gemini",)
    variable_prefixes = ("GEMINI_",)

    def first_settings(self) -> dict[str, Any]:
        return {"protocol": "acp"}

    def warnings(self, args: list[str]) -> list[tuple[str, str]]:
        if _BYPASS in args:
            return []
        problem = (
            "agy refuses every command in print mode, enso included, unless its settings allow it"
        )
        settings = json.dumps(self.first_settings())
        return [(problem, f"With version 1.5 or later: enso config set providers.agy '{settings}'")]

    def effective(self, agent: Agent, configured_ceiling: str | None) -> Agent:
        embedded = _embedded_effort(agent)
        if embedded:
            return evolve(agent, effort=embedded)
        return super().effective(agent, configured_ceiling)

    def command(self, launch: Launch) -> Command:
        argv = [launch.program, "--output-format", "stream-json"]
        argv += launch.model_flags("--model")
        argv += ["--print-timeout", "24h"]  # Some versions give up after five minutes otherwise.
        argv += [*launch.folder_flags, *launch.args]
        if not _embedded_effort(launch.agent):
            argv += ["--effort", launch.agent.effort]
        if launch.resume:
            argv += ["--conversation", launch.resume]
        else:
            argv += _project_flags(launch)
        size = len(launch.prompt.encode())
        if size <= _LONGEST_ARGUMENT:
            return Command([*argv, f"--prompt={launch.prompt}"])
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
                yield from _result_events(result)
                yield Finished()

    def line_reader(self) -> LineReader:
        """Text comes in pieces, and the result may hold only the last message."""
        pieces: list[str] = []

        def read(line: dict[str, Any]) -> Iterator[Event]:
            step = line.get("step_update") or {}
            if step.get("step_type") == "agent_response":
                pieces.append(step.get("text_delta") or "")
            elif pieces and (step.get("tool_name") or "result" in line):
                yield Said("".join(pieces))
                pieces.clear()
            yield from self.events(line)

        return read

    def own_files(self, launch: Launch, cache: Path | None) -> OwnFiles:
        return acp_agent(self.name, "").own_files(launch, cache)

    def skill_folders(self) -> list[Path]:
        return [Path.home() / ".gemini/config/skills"]


def _result_events(result: dict[str, Any]) -> Iterator[Event]:
    usage = result.get("usage") or {}
    counters = ("input_tokens", "cache_read_tokens", "output_tokens")
    yield Spent(totals=Usage(*map(usage.get, counters)))
    for action in result.get("denied_actions") or ():
        yield Refused(ToolCall(str(action), str(action), "unruled"))
    if result.get("status") == "SUCCESS":
        yield Said(result.get("response") or "", summary=True)
    else:
        yield Failed(str(result.get("error") or result.get("status")))


def _embedded_effort(agent: Agent) -> str | None:
    """The effort that the model's id carries, if it does."""
    suffix = agent.model.rpartition("-")[2]
    if suffix in ("low", "medium", "high"):
        return suffix
    return None


def _project_flags(launch: Launch) -> list[str]:
    """Some versions ignore the working directory unless it is a project in their catalog."""
    names = [json.dumps(name).encode() for name in (str(launch.cwd), launch.cwd.as_uri())]
    for entry in sorted(Path(launch.env.get("HOME", "/")).glob(".gemini/config/projects/*.json")):
        if any(name in entry.read_bytes() for name in names):
            return ["--project", entry.stem]
    return ["--new-project"]
