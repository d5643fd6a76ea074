"""Codex."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from enso.config.agents import DEFAULT_MODEL
from enso.providers.base import Command, Launch, Provider, user_folder
from enso.providers.model import (
    Event,
    Failed,
    Finished,
    Said,
    SessionSeen,
    Spent,
    ToolUsed,
    Usage,
    Working,
)
from enso.providers.protocols.app_server import AppServer
from enso.providers.protocols.base import parse_flags

_BYPASS = ("--dangerously-bypass-approvals-and-sandbox", "--yolo")
_SANDBOX = ("-s", "--sandbox")
_PASSED_ON = ("-c", "--config", "--enable", "--disable")
_LIVE_FLAGS = {
    **dict.fromkeys((*_SANDBOX, *_PASSED_ON, "--color"), True),
    **dict.fromkeys((*_BYPASS, "--skip-git-repo-check"), False),
}


class Codex(Provider):
    name = "codex"
    title = "Codex"
    sign_in = "run `codex login`"
    top_effort = "xhigh"
    maker = "openai"
    metered_key = "CODEX_API_KEY"
    home_variables = ("CODEX_HOME",)
    suggested_model = "gpt-6.2-sol"
    # Its sandbox counts Enso's control socket as network.
    safe_args = (
        "--sandbox",
        "workspace-write",
        "-c",
        "sandbox_workspace_write.network_access=true",
    )
    safe_means = "commands run in its sandbox, which writes only in the workspace and has network"

    def ceiling(self, model: str) -> str | None:
        if "luna" in model:
            return "max"
        if re.search("astra|sol|terra|daybreak", model):
            return "ultra"
        return self.top_effort

    def command(self, launch: Launch) -> Command:
        # `resume` takes few flags of its own, so all of them go before it.
        argv = [launch.program, "exec"]
        if launch.structured:
            argv.append("--json")
        argv += [*launch.model_flags("-m"), *_overrides(launch), *launch.folder_flags, *launch.args]
        if launch.resume:
            argv += ["resume", launch.resume]
        return Command([*argv, "-"], launch.prompt)

    def events(self, line: dict[str, Any]) -> Iterator[Event]:
        match line:
            case {"type": "thread.started", "thread_id": session}:
                yield SessionSeen(str(session))
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                yield Said(text)
            case {"item": {"type": "command_execution", "command": str(command)}}:
                yield ToolUsed("shell", command)
            case {"item": {"type": "mcp_tool_call", "tool": str(tool)}}:
                yield ToolUsed(tool)
            case {"item": {"type": "file_change" | "web_search" as kind}}:
                yield ToolUsed(kind)
            case {"item": {"type": "reasoning"}}:
                yield Working()
            case {"type": "turn.completed"}:
                yield from _spent(line.get("usage"))
                yield Finished()
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                yield Failed(message)
                yield Finished()

    def live(self, launch: Launch) -> AppServer:
        argv = [launch.program, "app-server", *_overrides(launch)]
        thread: dict[str, Any] = {"cwd": str(launch.cwd)}
        if launch.agent.model != DEFAULT_MODEL:
            thread["model"] = launch.agent.model
        if launch.extra_folders:
            roots = list(map(str, launch.extra_folders))
            thread["config"] = {"sandbox_workspace_write.writable_roots": roots}
        if not launch.asks:  # As in `codex exec`. Otherwise Codex's own policy holds.
            thread["approvalPolicy"] = "never"
        for flag, value in parse_flags(launch.args, _LIVE_FLAGS):
            if flag in _PASSED_ON:
                argv += [flag, value]
            elif flag in _SANDBOX:
                thread.setdefault("sandbox", value)
            elif flag in _BYPASS:
                thread |= {"sandbox": "danger-full-access", "approvalPolicy": "never"}
        return AppServer(self, launch, Command(argv), thread)

    def skill_folders(self) -> list[Path]:
        return [user_folder("CODEX_HOME", "~/.codex") / "skills"]


def _spent(usage: dict[str, Any] | None) -> Iterator[Spent]:
    if usage:
        cached = usage.get("cached_input_tokens", 0)
        fresh = usage.get("input_tokens", 0) - cached
        yield Spent(totals=Usage(fresh, cached, usage.get("output_tokens")))


def _overrides(launch: Launch) -> list[str]:
    """Settings for this run alone, as `-c` flags."""
    settings: dict[str, object] = {
        "model_reasoning_effort": launch.agent.effort,
        "allow_login_shell": False,  # A login shell resets PATH and loses `enso`.
    }
    if launch.asks:  # Otherwise it may ask a question only while it is planning.
        settings["features.default_mode_request_user_input"] = True
    if launch.tools:
        settings |= {
            "mcp_servers.enso.command": launch.tools[0],
            "mcp_servers.enso.args": launch.tools[1:],
            "mcp_servers.enso.env_vars": sorted(launch.tool_env),
            "mcp_servers.enso.required": True,
            "mcp_servers.enso.default_tools_approval_mode": "approve",
        }
        if launch.tool_seconds:
            settings["mcp_servers.enso.tool_timeout_sec"] = launch.tool_seconds
    flags = []
    for key, value in settings.items():
        flags += ["-c", f"{key}={json.dumps(value, ensure_ascii=False)}"]
    return flags
