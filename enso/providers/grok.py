"""Grok. Run once, it prints stream-json lines; live, it speaks ACP."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import trio
from attrs import evolve

from enso.core.loose_json import as_list
from enso.engine.callers import RunningAgents
from enso.providers.base import (
    EDITS_AND_ENSO,
    Command,
    Launch,
    OwnFiles,
    Provider,
    SafeFlag,
    SignInCheck,
    user_folder,
)
from enso.providers.calls import stays_in_own_folders
from enso.providers.model import (
    ContextUsed,
    Event,
    Failed,
    Finished,
    Refused,
    Spent,
    ToolCall,
    ToolUsed,
    Usage,
    Working,
)
from enso.providers.protocols.acp import Acp
from enso.providers.protocols.base import Message, UnsupportedFlag, parse_flags
from enso.providers.protocols.rpc import Rpc, RpcError
from enso.providers.protocols.stream_json import read_events
from enso.providers.session_files import is_running, read_json
from enso.providers.sessions import AcpSessions
from enso.sandbox.policy import Access

_DEFAULT_ENV = {
    # By default it retries an outage in silence for over seven minutes, and then starts over.
    "GROK_MAX_RETRIES": "3",
    "GROK_TURN_TRANSIENT_RETRY": "0",
    # After each turn it would send the whole session again, for a line on its own dashboard.
    "GROK_TURN_SUMMARY": "0",
    # Every request pays for the tools of these, which are used from its own screen.
    "GROK_WORKFLOWS": "0",
    "GROK_FEEDBACK_ENABLED": "0",
}
_BYPASS = ("--always-approve", "--yolo")
_LIVE_FLAGS = {
    **dict.fromkeys(("--allow", "--allowedTools", "--permission-mode"), True),
    **dict.fromkeys((*_BYPASS, "--trust", "--verbatim"), False),
}
# One command and its arguments: nothing that a shell would expand, redirect or chain.
_SIMPLE_COMMAND = re.compile(r"""(?:[\w @%+=:,./-]|'[^']*'|"[^"$`\\]*")*""")
# In its own folder.
_OF_OTHER_SESSIONS = ("sessions", "memory", "logs")
_EXECUTED = ("config.toml", "hooks", "plugins", "skills", "agents", "bin", "downloads")
_TICKS_PER_DOLLAR = 1e10
TOOLS_PATIENCE = 10.0  # Seconds that the first prompt waits for Enso's tools to be connected.


class Grok(Provider):
    name = "grok"
    title = "Grok"
    sign_in = "run `grok login`"
    sign_in_check = SignInCheck(("models",), "You are not authenticated", "env_key|api_key")
    assigns_session = True
    resume_words = ("--resume",)
    compacts = True
    takes_instructions = "at_start"
    top_effort = "xhigh"
    maker = "xai"
    home_variables = ("GROK_HOME",)
    skill_precedence = ("workspace", "enso", "user")
    suggested_model = "grok-4.6"
    safe_mode = (
        SafeFlag(("--permission-mode", "acceptEdits"), ("--permission-mode", *_BYPASS)),
        SafeFlag(("--allow", "Bash(enso*)", "--allow", "MCPTool(enso__*)")),
    )
    safe_means = EDITS_AND_ENSO
    bypass_flags = (*_BYPASS, "--permission-mode bypassPermissions")
    project_settings = (".grok",)
    variable_prefixes = ("GROK_", "XAI_")

    def command(self, launch: Launch) -> Command:
        self.refuse_compaction(launch)
        argv = [launch.program]
        # Without partial messages a tool call shows only once it has ended.
        argv += ["--output-format", "streaming-messages-json", "--include-partial-messages"]
        argv += launch.session_flags
        argv += [*launch.model_flags("-m"), "--effort", launch.agent.effort]
        if launch.instructions:
            argv.append(f"--rules={launch.instructions.read_text('utf-8')}")
        # Untrusted, it silently loads no instructions; not verbatim, it abridges a long prompt.
        argv += [flag for flag in ("--trust", "--verbatim") if flag not in launch.args]
        argv += [*launch.args, "--prompt-file", "/dev/stdin"]
        return Command(argv, launch.prompt, launch.env_defaults(_DEFAULT_ENV))

    def events(self, line: dict[str, Any]) -> Iterator[Event]:
        match line:
            case {"event": {"content_block": {"type": "tool_use", "name": str(tool)}}}:
                yield ToolUsed(tool)
            case {"event": {"content_block": _}}:
                yield Working()
            case _:
                yield from _corrected_events(line)

    def live(self, launch: Launch) -> "GrokAcp":
        return GrokAcp(self, launch)

    def can_resume(self, launch: Launch) -> bool:
        # Asked for a session it lacks, it starts a remote restore and a sign-in. With no folder
        # for this directory we cannot tell, and its refusal is recognised instead.
        root = launch.cli_folder("GROK_HOME", ".grok")
        folders = [d for d in root.glob("sessions/*") if unquote(d.name) == str(launch.cwd)]
        return not folders or any((folder / str(launch.resume)).exists() for folder in folders)

    def sessions(self, launch: Launch, agents: RunningAgents) -> "GrokSessions":
        return GrokSessions(self, launch, agents)

    def own_files(self, launch: Launch, cache: Path | None) -> OwnFiles:
        root = launch.cli_folder("GROK_HOME", ".grok")
        sessions = root / "sessions" / quote(str(launch.cwd), safe="")
        sessions.mkdir(parents=True, exist_ok=True)
        paths: dict[Path, Access] = {root: "write", sessions: "write"}
        paths |= {root / name: "hidden" for name in _OF_OTHER_SESSIONS}
        return OwnFiles(paths | {root / name: "read" for name in _EXECUTED})

    def settings_files(self) -> list[Path]:
        return [user_folder("GROK_HOME", "~/.grok") / "config.toml"]

    def skill_folders(self) -> list[Path]:
        roots = (
            user_folder("GROK_HOME", "~/.grok"),
            Path.home() / ".agents",
            Path.home() / ".claude",
        )
        return [root / "skills" for root in roots]


class GrokSessions(AcpSessions):
    def is_open_elsewhere(self, id: str, *, is_warm: bool) -> bool:
        """Only a desk enters itself in this list, so Enso's own process is never in it."""
        desks = read_json(self.launch.cli_folder("GROK_HOME", ".grok") / "active_sessions.json")
        for desk in as_list(desks):
            match desk:
                case {"session_id": session, "pid": pid} if session == id and is_running(pid):
                    return True
        return False

    async def fork(self, id: str) -> str:
        cwd = str(self.launch.cwd)

        async def calls(rpc: Rpc) -> str:
            await self.greet(rpc)
            source = {"sourceSessionId": id, "sourceCwd": cwd}
            forked = await rpc.call("_x.ai/session/fork", newCwd=cwd, **source)
            return str(forked["newSessionId"])

        return await self.inquire(calls)


def _corrected_events(line: Message) -> Iterator[Event]:
    for event in read_events(line):
        if isinstance(event, Spent):
            # Its cost is this run's alone, and 0 when it is not known.
            yield Spent(evolve(event.step, cost_usd=event.totals.cost_usd or None))
        elif isinstance(event, Finished) and line.get("errors") == ["cancelled"]:
            yield Refused(ToolCall("a tool", "Grok did not say which.", "unruled"))
            yield Failed("a tool call needed approval", "denied")
            yield event
        else:
            yield event


class GrokAcp(Acp):
    """`grok agent` accepts the permission flags and ignores them all, so they are applied here.

    This allows no more than Grok would. Whatever is in doubt is left for the approver.
    """

    unstated_modes = ("plan", "default")

    def __init__(self, provider: Provider, launch: Launch) -> None:
        given = list(parse_flags(launch.args, _LIVE_FLAGS))
        mode = dict(given).get("--permission-mode", "default")
        if mode not in ("default", "acceptEdits", "bypassPermissions"):
            raise UnsupportedFlag(f"--permission-mode {mode}")
        self._window: int | None = None
        self._tools_ready = trio.Event()
        self._accepts_edits = mode == "acceptEdits"
        self._rules = [value for flag, value in given if flag.startswith("--allow")]
        argv = [launch.program, "--trust", "agent", "--no-leader"]
        argv += [*launch.model_flags("-m"), "--effort", launch.agent.effort]
        if mode == "bypassPermissions" or dict(given).keys() & _BYPASS:
            argv.append("--always-approve")
        command = Command([*argv, "stdio"], env=launch.env_defaults(_DEFAULT_ENV))
        super().__init__(provider, launch, command)

    async def call(self, method: str, /, **params: Any) -> Message:
        if method == "session/new" and self.launch.instructions:
            params["_meta"] = {"rules": self.launch.instructions.read_text("utf-8")}
        result = await super().call(method, **params)
        for model in (result.get("models") or {}).get("availableModels") or ():
            if model.get("modelId") == result["models"].get("currentModelId"):
                self._window = (model.get("_meta") or {}).get("totalContextTokens")
        return result

    async def configure(self, opened: Message) -> None:
        """The command line has set the model and the effort.

        Grok opens a session before its tool servers are up, and a call meanwhile finds no tool.
        """
        if self.launch.tools:
            with trio.move_on_after(TOOLS_PATIENCE):
                await self._tools_ready.wait()

    def notified(self, method: str, params: Message) -> None:
        if method == "_x.ai/mcp_initialized":
            self._tools_ready.set()
        match params:
            case {"sessionId": self.session, "_meta": {"totalTokens": int(tokens)}} if tokens:
                if self.unanswered_prompts:
                    self.listener.tell(ContextUsed(tokens, self._window))
        super().notified(method, params)

    def prompt_params(self, text: str) -> Message:
        return super().prompt_params(text) | {"_meta": {"verbatim": True}}

    def read_call(self, fields: Message) -> ToolCall:
        call = super().read_call(fields)
        match fields.get("rawInput"):
            case {"variant": "UseTool", "tool_name": str(name)}:
                return evolve(call, tool=name)
        return call

    def permits(self, call: ToolCall) -> bool:
        if call.kind == "write" and self._accepts_edits:
            # Grok itself would accept an edit anywhere, config.json included.
            return stays_in_own_folders(call, self.launch)
        return any(_matches(rule, call) for rule in self._rules)

    def usage_of(self, result: Message) -> Usage:
        usage = result.get("_meta", {}).get("usage")
        if not usage:
            return Usage()
        cached = usage.get("cachedReadTokens", 0)
        fresh = usage.get("inputTokens", 0) - cached
        cost = (usage.get("costUsdTicks") or 0) / _TICKS_PER_DOLLAR
        return Usage(fresh, cached, usage.get("outputTokens"), cost or None)

    async def steer(self, text: str) -> bool:
        try:
            await self.call("_x.ai/interject", sessionId=self.session, text=text)
        except RpcError:
            return False
        return any(not prompt.answered.is_set() for prompt in self.unanswered_prompts)


def _matches(rule: str, call: ToolCall) -> bool:
    """Whether one of the user's `--allow` rules covers the call."""
    tool, _, pattern = rule.removesuffix(")").partition("(")
    match tool, call.kind:
        case ("*", _) | ("Edit" | "Write", "write") | ("Bash", "shell") if not pattern:
            return True
        case "Bash", "shell" if _SIMPLE_COMMAND.fullmatch(call.command):
            prefix = pattern.removesuffix(":*")
            return call.command.startswith(prefix) or fnmatchcase(call.command, prefix)
        case "MCPTool", "other" if "__" in call.tool:
            return fnmatchcase(call.tool, pattern or "*")
    return False
