"""Codex."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attrs import evolve

from enso.config.agents import DEFAULT_MODEL
from enso.core.folders import resolved
from enso.engine.callers import RunningAgents
from enso.home.paths import BUNDLES
from enso.providers import codex_sandbox
from enso.providers.base import (
    WORKS_IN_SANDBOX,
    Command,
    Launch,
    Provider,
    SafeFlag,
    SignInCheck,
    user_folder,
)
from enso.providers.codex_sessions import CodexSessions, read_usage
from enso.providers.model import (
    ContextUsed,
    Event,
    Failed,
    Finished,
    HostBlocked,
    Mode,
    Said,
    SessionSeen,
    Spent,
    ToolUsed,
    Working,
)
from enso.providers.protocols.app_server import AppServer
from enso.providers.protocols.base import Message, parse_flags
from enso.providers.protocols.rpc import RpcError

_BYPASS = ("--dangerously-bypass-approvals-and-sandbox", "--yolo")
_SANDBOX = codex_sandbox.MODE_FLAGS
_BLOCKED = re.compile(r'Network access to "([\w.:-]+)" was blocked: domain is not on the allow')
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
    sign_in_check = SignInCheck(
        ("login", "status"), "Not logged in", "model_provider|--oss|--profile"
    )
    # A session names the permission profile that Enso gave it, which Codex alone does not have.
    resume_words = ("resume", "-c", "default_permissions=:workspace")
    compacts = True
    takes_instructions = "at_start"
    top_effort = "xhigh"
    maker = "openai"
    reports_cost = False
    metered_key = "CODEX_API_KEY"
    home_variables = ("CODEX_HOME",)
    suggested_model = "gpt-6.2-sol"
    # These hold only without Enso's sandbox. Its own counts the control socket as network.
    safe_mode = (
        SafeFlag(("--sandbox", "workspace-write"), (*_SANDBOX, *_BYPASS, "--full-auto")),
        SafeFlag(("-c", "sandbox_workspace_write.network_access=true")),
    )
    safe_means = WORKS_IN_SANDBOX
    bypass_flags = _BYPASS
    has_own_sandbox = True
    litter = (".aws",)
    project_settings = (".codex", ".agents")
    variable_prefixes = ("CODEX_", "OPENAI_")

    def ceiling(self, model: str) -> str | None:
        if "luna" in model:
            return "max"
        if re.search("astra|sol|terra|daybreak", model):
            return "ultra"
        return self.top_effort

    def asks_about_edits(self, args: list[str]) -> bool:
        return True  # It asks about none that its profile allows.

    def command(self, launch: Launch) -> Command:
        self.refuse_compaction(launch)
        # `resume` takes few flags of its own, so all of them go before it.
        argv = [launch.program, "exec"]
        argv += ["--json", *launch.model_flags("-m"), *_overrides(launch), *_args(launch)]
        if launch.sandbox:  # Its owner's rules would let commands out of the sandbox unasked.
            argv.append("--ignore-rules")
        else:
            argv += launch.folder_flags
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
        skills = []
        if launch.sandbox and launch.cwd == launch.workspace:
            # It starts a sandbox for each look at a skill that it finds itself, which adds up to
            # seconds. Those that it is told of are read directly.
            unfound = launch.sandbox.policy.adding({resolved(launch.home) / ".agents": "hidden"})
            launch = evolve(launch, sandbox=evolve(launch.sandbox, policy=unfound))
            skills = [str(launch.home / "skills")]
        argv = [launch.program, "app-server", *_overrides(launch)]
        # Otherwise it may ask a question only while it is planning.
        argv += ["-c", "features.default_mode_request_user_input=true"]
        thread: dict[str, Any] = {"cwd": str(launch.cwd)}
        if launch.agent.model != DEFAULT_MODEL:
            thread["model"] = launch.agent.model
        if launch.sandbox:
            profile = codex_sandbox.settings_for(launch, launch.sandbox)["default_permissions"]
            thread |= {"permissions": profile, "approvalPolicy": "on-request"}
        elif launch.extra_folders:
            roots = list(map(str, launch.extra_folders))
            thread["config"] = {"sandbox_workspace_write.writable_roots": roots}
        for flag, value in parse_flags(_args(launch), _LIVE_FLAGS):
            if flag in _PASSED_ON:
                argv += [flag, value]
            elif flag in _SANDBOX:
                thread.setdefault("sandbox", value)
            elif flag in _BYPASS:
                thread |= {"sandbox": "danger-full-access", "approvalPolicy": "never"}
        return CodexServer(self, launch, Command(argv), thread, skills)

    def sessions(self, launch: Launch, agents: RunningAgents) -> CodexSessions:
        return CodexSessions(self, launch, agents)

    def settings_files(self) -> list[Path]:
        return [user_folder("CODEX_HOME", "~/.codex") / "config.toml"]

    def skill_folders(self) -> list[Path]:
        return [user_folder("CODEX_HOME", "~/.codex") / "skills", Path.home() / ".agents/skills"]


class CodexServer(AppServer):
    """Compacting is a call of its own, which runs as a turn."""

    def __init__(
        self, provider: Codex, launch: Launch, command: Command, thread: Message, skills: list[str]
    ) -> None:
        super().__init__(provider, launch, command, thread)
        self._skill_folders = skills

    async def call(self, method: str, /, **params: Any) -> Message:
        if self._skill_folders and method in ("thread/start", "thread/resume"):
            await super().call("skills/extraRoots/set", extraRoots=self._skill_folders)
        result = await super().call(method, **params)
        wanted = params.get("permissions") if method.startswith("thread/") else None
        if wanted and (result.get("activePermissionProfile") or {}).get("id") != wanted:
            raise RpcError("it did not take the sandbox's settings, so it may need an update")
        return result

    def sandbox_for(self, mode: Mode) -> Message:
        if self.launch.sandbox is None:
            return super().sandbox_for(mode)
        if mode == "plan":
            return {"permissions": codex_sandbox.PLAN}
        return {"permissions": self._settings["permissions"]}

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
            case {"item": {"aggregatedOutput": str(output), "command": str(command)}}:
                for host in _BLOCKED.findall(output):
                    self.listener.tell(HostBlocked(host.lower(), command))
        super().notified(method, params)


def _args(launch: Launch) -> list[str]:
    if launch.sandbox:
        return codex_sandbox.compatible_args(launch.args)
    return launch.args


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
    if launch.sandbox:
        settings |= codex_sandbox.settings_for(launch, launch.sandbox)
    flags = []
    for key, value in settings.items():
        flags += ["-c", f"{key}={_toml(value)}"]
    return flags


def _toml(value: object) -> str:
    """Apart from its tables, JSON is TOML too."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
