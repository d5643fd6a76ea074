"""Codex."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attrs import evolve

from enso.config.agents import DEFAULT_MODEL
from enso.engine.callers import RunningAgents
from enso.home.paths import BUNDLES
from enso.providers.base import Command, Launch, Provider, SafeFlag, user_folder
from enso.providers.codex_sessions import CodexSessions, read_usage
from enso.providers.model import (
    ContextUsed,
    Event,
    Failed,
    Finished,
    Said,
    SessionSeen,
    Spent,
    ToolUsed,
    Working,
)
from enso.providers.protocols.app_server import AppServer
from enso.providers.protocols.base import Message, parse_flags

_BYPASS = ("--dangerously-bypass-approvals-and-sandbox", "--yolo")
_SANDBOX = ("-s", "--sandbox")
_PASSED_ON = ("-c", "--config", "--enable", "--disable")
_LIVE_FLAGS = {
    **dict.fromkeys((*_SANDBOX, *_PASSED_ON, "--color"), True),
    **dict.fromkeys((*_BYPASS, "--skip-git-repo-check"), False),
}


class Codex(Provider):
    name = "codex"
    skill_precedence = ()
    title = "Codex"
    sign_in = "run `codex login`"
    resume_words = ("resume",)
    compacts = True
    takes_instructions = "at_start"
    top_effort = "xhigh"
    maker = "openai"
    metered_key = "CODEX_API_KEY"
    home_variables = ("CODEX_HOME",)
    suggested_model = "gpt-6.2-sol"
    # Its sandbox counts Enso's control socket as network.
    safe_mode = (
        SafeFlag(("--sandbox", "workspace-write"), (*_SANDBOX, *_BYPASS, "--full-auto")),
        SafeFlag(("-c", "sandbox_workspace_write.network_access=true")),
    )
    safe_means = "commands run in its sandbox, which writes only in the workspace and has network"

    def ceiling(self, model: str) -> str | None:
        if "luna" in model:
            return "max"
        if re.search("astra|sol|terra|daybreak", model):
            return "ultra"
        return self.top_effort

    def command(self, launch: Launch) -> Command:
        self.refuse_compaction(launch)
        # `resume` takes few flags of its own, so all of them go before it.
        argv = [launch.program, "exec"]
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
                yield Said(text, is_for_reply=line["item"].get("phase") == "final_answer")
            case {"item": {"type": "command_execution", "command": str(command)}}:
                yield ToolUsed("shell", command)
            case {"item": {"type": "mcp_tool_call", "tool": str(tool)}}:
                yield ToolUsed(tool)
            case {"item": {"type": "file_change" | "web_search" as kind}}:
                yield ToolUsed(kind)
            case {"item": {"type": "reasoning"}}:
                yield Working()
            case {"type": "turn.completed"}:
                if line.get("usage"):
                    yield Spent(totals=read_usage(line["usage"]))
                yield Finished()
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                yield Failed(message)
                yield Finished()

    def live(self, launch: Launch) -> AppServer:
        argv = [launch.program, "app-server", *_overrides(launch)]
        # Otherwise it may ask a question only while it is planning.
        argv += ["-c", "features.default_mode_request_user_input=true"]
        thread: dict[str, Any] = {"cwd": str(launch.cwd)}
        if launch.agent.model != DEFAULT_MODEL:
            thread["model"] = launch.agent.model
        if launch.extra_folders:
            roots = list(map(str, launch.extra_folders))
            thread["config"] = {"sandbox_workspace_write.writable_roots": roots}
        for flag, value in parse_flags(launch.args, _LIVE_FLAGS):
            if flag in _PASSED_ON:
                argv += [flag, value]
            elif flag in _SANDBOX:
                thread.setdefault("sandbox", value)
            elif flag in _BYPASS:
                thread |= {"sandbox": "danger-full-access", "approvalPolicy": "never"}
        return CodexServer(self, launch, Command(argv), thread)

    def sessions(self, launch: Launch, agents: RunningAgents) -> CodexSessions:
        return CodexSessions(self, launch, agents)

    def skill_folders(self) -> list[Path]:
        return [user_folder("CODEX_HOME", "~/.codex") / "skills", Path.home() / ".agents/skills"]


class CodexServer(AppServer):
    """Compacting is a call of its own, which runs as a turn."""

    async def prompt(self, text: str) -> None:
        if not evolve(self.launch, prompt=text).is_compaction:
            await super().prompt(text)
            return
        await self._prepare_turn()
        await self.call("thread/compact/start", threadId=self._thread)
        await self._see_through()

    def notified(self, method: str, params: Message) -> None:
        match params:
            case {"threadId": self._thread, "tokenUsage": {"last": dict(last)} as usage}:
                window = usage.get("modelContextWindow")
                self.listener.tell(ContextUsed(last.get("totalTokens"), window))
        super().notified(method, params)


def _overrides(launch: Launch) -> list[str]:
    """Settings for this run alone, as `-c` flags."""
    settings: dict[str, object] = {
        "model_reasoning_effort": launch.agent.effort,
        "allow_login_shell": False,  # A login shell resets PATH and loses `enso`.
        "features.goals": False,  # A goal would keep calling the model after the reply.
    }
    if launch.cwd == launch.workspace:
        # By default any `.git` marks the top, even the empty one that its sandbox makes.
        settings["project_root_markers"] = [".git/HEAD", BUNDLES]
    if launch.instructions:
        settings["developer_instructions"] = launch.instructions.read_text("utf-8")
    if launch.tools:
        settings |= {
            "mcp_servers.enso.command": launch.tools[0],
            "mcp_servers.enso.args": launch.tools[1:],
            "mcp_servers.enso.env_vars": sorted(launch.tool_env),
            "mcp_servers.enso.required": True,
            "mcp_servers.enso.default_tools_approval_mode": "approve",
            "mcp_servers.enso.tool_timeout_sec": launch.tool_seconds,
        }
    flags = []
    for key, value in settings.items():
        flags += ["-c", f"{key}={json.dumps(value, ensure_ascii=False)}"]
    return flags
