"""The app server protocol: threads, turns and items over JSON-RPC."""

import trio

from enso.home.version import version
from enso.providers import resets
from enso.providers.calls import text_at
from enso.providers.failures import classify
from enso.providers.launch import Cli, Command, Launch
from enso.providers.model import (
    AgentQuestion,
    Announced,
    BackgroundCommands,
    Decision,
    Event,
    Failed,
    FailureKind,
    LimitResets,
    Mode,
    Option,
    Retrying,
    Said,
    SessionSeen,
    Spent,
    ToolCall,
    ToolUsed,
    Usage,
    Working,
    Writing,
    is_silence,
)
from enso.providers.protocols.app_server_calls import command_call, edit_call, show
from enso.providers.protocols.base import Message, from_enso
from enso.providers.protocols.elicitation import Elicitation
from enso.providers.protocols.forms import read_questions
from enso.providers.protocols.rpc import Respond, Rpc, RpcError

_NOT_TOOLS = ("userMessage", "hookPrompt", "agentMessage", "reasoning", "plan", "contextCompaction")
_ERROR_KINDS: dict[str, FailureKind] = {
    "contextWindowExceeded": "unusable_session",
    "usageLimitExceeded": "rate_limit",
    "rateLimitExceeded": "rate_limit",
    "apiKeySpendLimitExceeded": "rate_limit",
    "projectSpendLimitExceeded": "rate_limit",
    "organizationSpendLimitExceeded": "rate_limit",
    "unauthorized": "signed_out",
    "serverOverloaded": "outage",
    "flexUnavailable": "outage",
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


def _is_tool_approval(elicitation: Message) -> bool:
    """The CLI asks leave for an MCP tool with an empty form, which it marks as its own."""
    is_marked = text_at(elicitation.get("_meta"), "codex_approval_kind") == "mcp_tool_call"
    has_fields = bool((elicitation.get("requestedSchema") or {}).get("properties"))
    return is_marked and elicitation.get("mode") == "form" and not has_fields


def _read_usage(counts: Message) -> Usage:
    cached = counts.get("cachedInputTokens", 0)
    return Usage(counts.get("inputTokens", 0) - cached, cached, counts.get("outputTokens"))


class AppServer(Rpc):
    """`settings` are the parameters with which the thread is started or resumed.

    Each subagent has a thread of its own, and may outlast the main one's turn. So may a question
    that the agent asked without waiting. Enso's turn ends only when all of them have.
    """

    def __init__(self, provider: Cli, launch: Launch, command: Command, settings: Message) -> None:
        super().__init__(provider, launch)
        self.command = command
        self._settings = settings
        self._thread = ""
        self._model = ""
        self._work_sandbox: Message | None = None
        self._next_mode: Mode | None = None
        self._turn = ""
        self._is_over = True  # Whether the main thread has ended the turn that Enso began.
        self._has_failed = False
        self._is_heard = False  # Whether Enso has a turn open.
        self._running: dict[str, str] = {}  # The turn that each busy thread is in.
        self._subagent_totals: dict[str, Message] = {}
        self._commands: set[str] = set()  # Those still running, which a turn may leave behind.
        self._open_asides = 0
        self._answers: list[str] = []  # To asides, until the agent has been told.
        self._changed = trio.Event()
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
        await self._see_through()

    async def _see_through(self) -> None:
        """Wait for the end of the turn, and pass on the answers that come meanwhile."""
        while self._is_busy and not self._has_failed:
            if not self._answers:
                await self._next_change()
                continue
            answer = self._answers.pop(0)
            if self._is_over or not await self.steer(from_enso(answer)):
                self.follow_up(answer)
        self._is_heard = False

    @property
    def _is_busy(self) -> bool:
        return bool(not self._is_over or self._running or self._open_asides or self._answers)

    async def _next_change(self) -> None:
        await self._changed.wait()
        self._changed = trio.Event()

    async def steer(self, text: str) -> bool:
        try:
            await self.call("turn/steer", expectedTurnId=self._turn, **self._input(text))
        except RpcError:
            return False
        return True

    async def interrupt(self) -> None:
        """Tokens are reported only once a tool has ended, or the turn has been interrupted."""
        for thread, turn in self._running.items():
            self.send("turn/interrupt", threadId=thread, turnId=turn)
        while self._running:
            await self._next_change()

    async def _prepare_turn(self) -> None:
        if not self._thread:
            self._thread = await self._open_thread()
        self.listener.tell(SessionSeen(self._thread))
        self._is_over = False
        self._has_failed = False
        self._is_heard = True
        self._retries = 0

    def _turn_settings(self) -> Message:
        """A mode lasts until another is named, and replaces the model and the effort."""
        effort = self.launch.agent.effort
        settings: Message = {"effort": effort}
        if self._next_mode is not None:
            settings["collaborationMode"] = {
                "mode": "plan" if self._next_mode == "plan" else "default",
                "settings": {"model": self._model, "reasoning_effort": effort},
            }
            settings |= self.sandbox_for(self._next_mode)
            self._next_mode = None
        return settings

    def sandbox_for(self, mode: Mode) -> Message:
        """Plan mode only tells the model not to edit, so the sandbox has to see to it."""
        if mode == "plan":
            return {"sandboxPolicy": {"type": "readOnly"}}
        return {"sandboxPolicy": self._work_sandbox}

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
        self._track(method, params)
        if not self._is_heard:
            return
        event: Event | None = None
        if method == "account/rateLimits/updated":
            resets_at = resets.from_windows(params["rateLimits"])
            event = LimitResets(resets_at) if resets_at else None
        elif params.get("threadId") == self._thread:
            event = self._event(method, params)
        elif method == "thread/tokenUsage/updated":
            event = self._subagent_spending(params["threadId"], params["tokenUsage"])
        if event is not None:
            self.listener.tell(event)

    def _track(self, method: str, params: Message) -> None:
        """Keep up with what is going on in any thread."""
        match method, params:
            case "turn/started", {"threadId": thread, "turn": {"id": turn}}:
                self._running[thread] = turn
                if not self._is_heard:  # Nobody would see this work, or be able to stop it.
                    self.send("turn/interrupt", threadId=thread, turnId=turn)
            case "item/started", {"item": {"kind": "started", "agentThreadId": str(thread)}}:
                self._running.setdefault(thread, "")  # Its turn may begin after the main one ends.
            case "turn/completed" | "thread/closed", {"threadId": thread}:
                self._running.pop(thread, None)
                if thread == self._thread:
                    self._end_main_turn(text_at(params.get("turn"), "status"))
                self._changed.set()
            case "serverRequest/resolved", {"requestId": id}:
                self.listener.withdraw(id)
            case "item/started", {"item": {"type": "fileChange", "id": id, "changes": changes}}:
                self._changes[params.get("threadId"), id] = changes
            case "item/fileChange/patchUpdated", {"itemId": id, "changes": changes}:
                self._changes[params.get("threadId"), id] = changes
            case "item/completed", {"item": {"type": "fileChange", "id": id}}:
                self._changes.pop((params.get("threadId"), id), None)
            case "item/started", {"item": {"type": "commandExecution", "id": id}}:
                self._commands.add(id)
                self.listener.tell(BackgroundCommands(len(self._commands)))
            case "item/completed", {"item": {"type": "commandExecution", "id": id}}:
                self._commands.discard(id)
                self.listener.tell(BackgroundCommands(len(self._commands)))

    def _end_main_turn(self, status: str) -> None:
        self._is_over = True
        self._has_failed = status in ("failed", "interrupted")
        if self._open_asides:  # Its last words must not wait for the answer.
            self.listener.tell(Announced())

    def _subagent_spending(self, thread: str, usage: Message) -> Spent | None:
        """Its total may include what it inherited, so each request is added as it is reported."""
        is_new = usage["total"] != self._subagent_totals.get(thread)
        self._subagent_totals[thread] = usage["total"]
        if is_new and thread in self._running:
            return Spent(_read_usage(usage["last"]))
        return None

    def _event(self, method: str, params: Message) -> Event | None:
        match method, params:
            case "item/completed", {"item": {"delivery": "async", "questions": [_, *_] as items}}:
                self._ask_aside(items)
            case "item/completed", {"item": {"delivery": "async", "text": str(text)}}:
                return Announced(text)
            case "item/completed", {"item": {"type": "agentMessage" | "plan", "text": str(text)}}:
                return Said(text)
            case "item/agentMessage/delta" | "item/plan/delta", {"delta": str(text)}:
                return Writing(text)
            case "item/started", {"item": {"type": "reasoning" | "agentMessage"}}:
                return Working()
            case "item/started", {"item": {"type": "commandExecution", "command": str(command)}}:
                return ToolUsed("shell", command)
            case "item/started", {"item": {"type": str(kind)} as item} if kind not in _NOT_TOOLS:
                return ToolUsed(item.get("tool") or kind)
            case "thread/tokenUsage/updated", {"tokenUsage": {"total": dict(total)}}:
                return Spent(totals=_read_usage(total))
            case "error", {"willRetry": True, "error": dict(error)}:
                self._retries += 1
                return Retrying(classify(read_failure(error)), self._retries)
            case "turn/completed", {"turn": {"status": "failed", "error": dict(error)}}:
                return read_failure(error)
            case "turn/completed", {"turn": {"status": "failed" | "interrupted" as status}}:
                return Failed(f"the turn was {status}", "other")
        return None

    def _ask_aside(self, items: list[Message]) -> None:
        """Put questions that the agent does not wait for. It expects the answers as a message."""
        questions = []
        for item in items:
            options = tuple(Option(str(label)) for label in item.get("options") or ())
            questions.append(AgentQuestion(str(item["title"]), options, is_aside=True))

        def answer(answers: list[list[str]]) -> None:
            self._open_asides -= 1
            # Silence is no news to an agent that has gone on without the answer.
            if not all(map(is_silence, answers)):
                pairs = zip(questions, answers, strict=True)
                lines = [f"{each.text}\nAnswer: {', '.join(chosen)}" for each, chosen in pairs]
                self._answers.append("\n\n".join(["The user has answered you.", *lines]))
            self._changed.set()

        self._open_asides += 1
        self.listener.inquire(questions, answer, None)

    def asked(self, id: object, method: str, params: Message, respond: Respond) -> bool:
        yes: Message = {"decision": "accept"}
        no: Message = {"decision": "decline"}
        match method:
            case "item/tool/requestUserInput":
                self._inquire(id, params["questions"], respond)
                return True
            case "item/commandExecution/requestApproval":
                call = command_call(params, is_confined=self.launch.sandbox is not None)
            case "item/fileChange/requestApproval":
                item = (params.get("threadId"), params.get("itemId"))
                call = edit_call(params, self._changes.get(item, []))
            case "item/permissions/requestApproval":
                call = ToolCall("more permissions", show(params, "permissions"), "unruled")
                yes = {"permissions": params.get("permissions")}
                no = {"permissions": {}}
            case "mcpServer/elicitation/request" if not _is_tool_approval(params):
                message = text_at(params, "message")
                asking = Elicitation(self, id, params["serverName"], message, respond)
                asking.put(params.get("mode"), params.get("requestedSchema"), params.get("url"))
                return True
            case "mcpServer/elicitation/request":
                arguments = params["_meta"].get("tool_params")
                shown = show(params | {"input": arguments}, "message", "input")
                call = ToolCall(str(params.get("serverName")), shown)
                yes = {"action": "accept", "content": {}}
                no = {"action": "decline"}
            case _:
                return False

        def answer(decision: Decision) -> None:
            self.pass_on_reason(decision)
            respond(yes if decision.allowed else no)

        self.ask(call, answer, id)
        return True

    def _inquire(self, request: object, items: list[Message], respond: Respond) -> None:
        ids = [item["id"] for item in items]

        def answer(answers: list[list[str]]) -> None:
            by_id = {id: {"answers": chosen} for id, chosen in zip(ids, answers, strict=True)}
            respond({"answers": by_id})

        self.listener.inquire(read_questions(items), answer, request)
