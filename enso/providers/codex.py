"""Codex."""

import json
from collections.abc import Iterator
from typing import Any

from enso.providers.base import Command, Launch, Provider
from enso.providers.model import Event, Failed, Said, SessionSeen, Spent, ToolUsed, Usage, Working


class Codex(Provider):
    name = "codex"
    title = "Codex"
    sign_in = "codex login"
    suggested_model = "gpt-6.2-sol"
    # Its sandbox counts Enso's control socket as network.
    safe_args = (
        "--sandbox",
        "workspace-write",
        "-c",
        "sandbox_workspace_write.network_access=true",
    )
    safe_means = "commands run in its sandbox, which writes only in the workspace and has network"

    def command(self, launch: Launch) -> Command:
        # `resume` takes few flags of its own, so all of them go before it.
        argv = [launch.program, "exec", *(["--json"] if launch.structured else [])]
        argv += ["-m", launch.agent.model, *overrides(launch), *launch.task_flags, *launch.args]
        argv += ["resume", launch.resume] if launch.resume else []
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
            case {"type": "turn.completed", "usage": dict(usage)}:
                cached = usage.get("cached_input_tokens", 0)
                fresh = usage.get("input_tokens", 0) - cached
                yield Spent(totals=Usage(fresh, cached, usage.get("output_tokens")))
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                yield Failed(message)


def overrides(launch: Launch) -> list[str]:
    """Settings for this run alone, as `-c` flags."""
    settings: dict[str, object] = {
        "model_reasoning_effort": launch.agent.effort,
        "allow_login_shell": False,  # A login shell resets PATH and loses `enso`.
    }
    if launch.tools:
        settings |= {
            "mcp_servers.enso.command": launch.tools[0],
            "mcp_servers.enso.args": launch.tools[1:],
            "mcp_servers.enso.env_vars": sorted(launch.tool_env),
            "mcp_servers.enso.required": True,
            "mcp_servers.enso.default_tools_approval_mode": "approve",
        }
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items())
    return [word for pair in pairs for word in ("-c", pair)]
