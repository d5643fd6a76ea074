"""The app server protocol: threads, turns and items over JSON-RPC."""

import re
import shlex
from contextlib import suppress

import trio
from attrs import evolve

from enso.home.version import version
from enso.providers import resets
from enso.providers.calls import show_arguments, show_diff, text_at, texts_at
from enso.providers.failures import classify
from enso.providers.launch import Cli, Command, Launch
from enso.providers.model import (
    Decision,
    Event,
    Failed,
    FailureKind,
    LimitResets,
    Mode,
    Retrying,
    Said,
    SessionSeen,
    Spent,
    ToolCall,
    ToolUsed,
    Usage,
    Working,
    Writing,
)
from enso.providers.protocols.base import Message
from enso.providers.protocols.forms import read_questions
from enso.providers.protocols.rpc import Respond, Rpc, RpcError

_NOT_TOOLS = ("userMessage", "agentMessage", "reasoning", "plan", "contextCompaction")
_USERS_SHELL = re.compile(r"(/usr|/usr/local|/opt/homebrew)?/bin/(ba|z)?sh")
_ERROR_KINDS: dict[str, FailureKind] = {
    "contextWindowExceeded": "unusable_session",
    "usageLimitExceeded": "rate_limit",
    "unauthorized": "signed_out",
    "serverOverloaded": "outage",
    "internalServerError": "outage",
    "httpConnectionFailed": "outage",
    "responseStreamConnectionFailed": "outage",
    "responseStreamDisconnected": "outage",
}


async def greet(server: Rpc, **params: object) -> None:
    """Open the connection, which must come before any other call."""
    await server.call("initialize", clientInfo={"name": "enso", "version": version()}, **params)
    server.notify("initialized")


def read_failure(error: Message) -> Failed:
    """`codexErrorInfo` is a name, or an object of one name that may hold an HTTP status."""
    detail = str(error.get("message") or "")
    info = error.get("codexErrorInfo")
    if not isinstance(info, dict):
        return Failed(detail, _ERROR_KINDS.get(str(info)))
    for name, fields in info.items():
        if isinstance(fields, dict) and fields.get("httpStatusCode"):
            return Failed(detail, status=fields["httpStatusCode"])
        return Failed(detail, _ERROR_KINDS.get(name))
    return Failed(detail)


class AppServer(Rpc):
    """`settings` are the parameters with which the thread is started or resumed."""

    def __init__(self, provider: Cli, launch: Launch, command: Command, settings: Message) -> None:
        super().__init__(provider, launch)
        self.command = command
        self._settings = settings
        self._thread = ""
        self._model = ""
        self._work_sandbox: Message | None = None
        self._next_mode: Mode | None = None
        self._turn = ""
        self._turn_over = trio.Event()
        self._retries = 0
        self._changes: dict[object, list[Message]] = {}  # A request names its edits only by id.

    async def enter(self, mode: Mode) -> bool:
        self._next_mode = mode
        return True

    async def prompt(self, text: str) -> None:
        await self._prepare_turn()
        started = await self.call("turn/start", **self._turn_settings(), **self._input(text))
        self._turn = started["turn"]["id"]
        self.listener.underway.set()
        await self._turn_over.wait()

    async def steer(self, text: str) -> bool:
        try:
            await self.call("turn/steer", expectedTurnId=self._turn, **self._input(text))
        except RpcError:
            return False
        return True

    async def interrupt(self) -> None:
        """Tokens are reported only once a tool has ended, or the turn has been interrupted."""
        if self._turn and not self._turn_over.is_set():
            self.send("turn/interrupt", threadId=self._thread, turnId=self._turn)
            await self._turn_over.wait()

    async def _prepare_turn(self) -> None:
        if not self._thread:
            self._thread = await self._open_thread()
        self.listener.tell(SessionSeen(self._thread))
        self._turn_over = trio.Event()
        self._retries = 0
        self._changes = {}

    def _turn_settings(self) -> Message:
        """A mode lasts until another is named, and replaces the model and the effort."""
        effort = self.launch.agent.effort
        settings: Message = {"effort": effort}
        if self._next_mode is not None:
            settings["collaborationMode"] = {
                "mode": "plan" if self._next_mode == "plan" else "default",
                "settings": {"model": self._model, "reasoning_effort": effort},
            }
            # Plan mode only tells the model not to edit, so the sandbox has to see to it.
            if self._next_mode == "plan":
                settings["sandboxPolicy"] = {"type": "readOnly"}
            elif self._work_sandbox:
                settings["sandboxPolicy"] = self._work_sandbox
            self._next_mode = None
        return settings

    def _input(self, text: str) -> Message:
        return {"threadId": self._thread, "input": [{"type": "text", "text": text}]}

    async def _open_thread(self) -> str:
        # Modes and questions are both in the experimental part of the protocol.
        await greet(self, capabilities={"experimentalApi": True})
        if self.launch.resume:
            earlier = {"threadId": self.launch.resume, "excludeTurns": True}
            opened = await self.call("thread/resume", **earlier, **self._settings)
        else:
            opened = await self.call("thread/start", **self._settings)
        self._model = opened.get("model") or self.launch.agent.model
        self._work_sandbox = opened.get("sandbox")
        return str(opened["thread"]["id"])

    def notified(self, method: str, params: Message) -> None:
        if method == "account/rateLimits/updated":
            resets_at = resets.from_windows(params["rateLimits"])
            if resets_at:
                self.listener.tell(LimitResets(resets_at))
        if params.get("threadId") != self._thread:  # A subagent's thread.
            return
        if method == "turn/completed":
            self._turn_over.set()
        event = self._event(method, params)
        if event is not None:
            self.listener.tell(event)

    def _event(self, method: str, params: Message) -> Event | None:
        match method, params:
            case "item/completed", {"item": {"type": "agentMessage" | "plan", "text": str(text)}}:
                return Said(text)
            case "item/agentMessage/delta" | "item/plan/delta", {"delta": str(text)}:
                return Writing(text)
            case "item/started", {"item": {"type": "reasoning" | "agentMessage"}}:
                return Working()
            case "item/started", {"item": {"type": "commandExecution", "command": str(command)}}:
                return ToolUsed("shell", command)
            case "item/started", {"item": {"type": str(kind)} as item} if kind not in _NOT_TOOLS:
                self._changes[item.get("id")] = item.get("changes") or []
                return ToolUsed(item.get("tool") or kind)
            case "thread/tokenUsage/updated", {"tokenUsage": {"total": dict(total)}}:
                cached = total.get("cachedInputTokens", 0)
                fresh = total.get("inputTokens", 0) - cached
                return Spent(totals=Usage(fresh, cached, total.get("outputTokens")))
            case "error", {"willRetry": True, "error": dict(error)}:
                self._retries += 1
                return Retrying(classify(read_failure(error)), self._retries)
            case "turn/completed", {"turn": {"status": "failed", "error": dict(error)}}:
                return read_failure(error)
            case "turn/completed", {"turn": {"status": "failed" | "interrupted" as status}}:
                return Failed(f"the turn was {status}", "other")
        return None

    def asked(self, method: str, params: Message, respond: Respond) -> bool:
        yes: Message = {"decision": "accept"}
        no: Message = {"decision": "decline"}
        match method:
            case "item/tool/requestUserInput":
                self._inquire(params["questions"], respond)
                return True
            case "item/commandExecution/requestApproval":
                call = _command_call(params)
            case "item/fileChange/requestApproval":
                call = _edit_call(params, self._changes.get(params.get("itemId"), []))
            case "item/permissions/requestApproval":
                call = ToolCall("more permissions", _show(params, "permissions"), "unruled")
                yes = {"permissions": params.get("permissions")}
                no = {"permissions": {}}
            case "mcpServer/elicitation/request":
                arguments = (params.get("_meta") or {}).get("tool_params")
                shown = _show(params | {"input": arguments}, "message", "input")
                call = ToolCall(str(params.get("serverName")), shown)
                yes = {"action": "accept", "content": {}}
                no = {"action": "decline"}
            case _:
                return False

        def answer(decision: Decision) -> None:
            self.pass_on_reason(decision)
            respond(yes if decision.allowed else no)

        self.ask(call, answer)
        return True

    def _inquire(self, items: list[Message], respond: Respond) -> None:
        ids = [item["id"] for item in items]

        def answer(answers: list[list[str]]) -> None:
            by_id = {id: {"answers": chosen} for id, chosen in zip(ids, answers, strict=True)}
            respond({"answers": by_id})

        self.listener.inquire(read_questions(items), answer)


def _show(params: Message, *names: str) -> str:
    return show_arguments({name: params.get(name) for name in (*names, "reason")})


def _command_call(params: Message) -> ToolCall:
    shown = _show(params, "command", "cwd", "networkApprovalContext", "additionalPermissions")
    command = text_at(params, "command")
    with suppress(ValueError):
        match shlex.split(command):  # The CLI wraps what the model wrote in its user's shell.
            case [shell, "-c" | "-lc", script] if _USERS_SHELL.fullmatch(shell):
                command = script
    return ToolCall("shell", shown, "shell", command, cwd=text_at(params, "cwd"))


def _show_change(change: Message) -> str:
    """The `diff` of a file that is added or deleted is just its contents."""
    path = change["path"]
    match change["kind"]:
        case {"type": "add"}:
            return show_diff(path, None, change["diff"])
        case {"type": "delete"}:
            return show_diff(path, change["diff"], None)
    (new_path, *_) = [*texts_at(change["kind"], "move_path", "movePath"), path]
    return f"--- {path}\n+++ {new_path}\n{change['diff']}".removesuffix("\n")


def _edit_call(params: Message, changes: list[Message]) -> ToolCall:
    parts = [*map(_show_change, changes), _show(params, "grantRoot")]
    call = ToolCall("edit", "\n\n".join(filter(None, parts)), "write")
    if params.get("grantRoot"):  # Accepting would open a whole folder, which no grant foresaw.
        return call
    paths: list[str] = []
    for change in changes:
        paths += [change["path"], *texts_at(change["kind"], "move_path", "movePath")]
    return evolve(call, paths=tuple(paths))
