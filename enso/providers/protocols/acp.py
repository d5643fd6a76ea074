"""The Agent Client Protocol. An agent needs only its four basic methods; the rest is optional."""

import trio

from enso.config.agents import DEFAULT_MODEL
from enso.providers.calls import gist, stays_in_own_folders
from enso.providers.failures import classify, kind_of_words
from enso.providers.launch import Cli, Command, Launch
from enso.providers.model import (
    ContextUsed,
    Decision,
    Failed,
    Mode,
    PlanVerdict,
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
from enso.providers.protocols import acp_calls, acp_plans
from enso.providers.protocols.base import Message
from enso.providers.protocols.rpc import PendingCall, Respond, Rpc, RpcError

VERSION = 1
AUTH_REQUIRED = -32000
REPLAY_SILENCE = 0.1  # Seconds without an update after which a replayed history has ended.
_CUT_SHORT = {
    "max_tokens": "(The agent stopped here, at its limit on output.)",
    "max_turn_requests": "(The agent stopped here, at its limit on steps for one turn.)",
}


class _Unusable(RpcError):
    """The turn cannot start, for a reason that is known already."""

    def __init__(self, failure: Failed) -> None:
        super().__init__(failure.detail)
        self.failure = failure


class Acp(Rpc):
    """Works with any agent. A provider subclasses it for what its own CLI adds or gets wrong."""

    unstated_modes: tuple[str, str] | None = None  # Its plan and work modes, if it lists none.

    def __init__(self, provider: Cli, launch: Launch, command: Command) -> None:
        super().__init__(provider, launch)
        self.command = command
        self.session = ""
        self.unanswered_prompts: list[PendingCall] = []
        self._sign_in_methods: list[str] = []
        self._modes: acp_plans.Modes | None = None
        # Until it is prompted, an agent sends only a loaded session's history, or its own notices.
        self._is_heard = False
        self._chunks: list[str] = []
        self._message_id: object = None  # Which message the chunks belong to.
        self._tool_calls: dict[object, Message] = {}  # An update carries only what has changed.
        self._open_requests: dict[object, Respond] = {}  # The permission requests, by id.
        self._totals = Usage()

    # What a subclass may change.

    def prompt_params(self, text: str) -> Message:
        return {"prompt": [{"type": "text", "text": text}]}

    def read_call(self, fields: Message) -> ToolCall:
        return acp_calls.read_call(fields)

    def permits(self, call: ToolCall) -> bool:
        """In ACP the client says what is everyday work."""
        return acp_calls.is_enso_tool(call) or stays_in_own_folders(call, self.launch)

    def usage_of(self, result: Message) -> Usage:
        counts = result.get("usage")
        if not counts:
            return Usage()
        fresh = counts.get("inputTokens") or 0
        cached = counts.get("cachedReadTokens")
        stored = counts.get("cachedWriteTokens") or 0
        written = (counts.get("outputTokens") or 0) + (counts.get("thoughtTokens") or 0)
        # Agents differ on whether the input includes the cache, and only the total tells.
        if cached and counts.get("totalTokens") == fresh + written:
            return Usage(max(0, fresh - cached), cached, written)
        return Usage(fresh + stored, cached, written)

    def heard_text(self, text: str) -> None:
        self._chunks.append(text)
        self.listener.tell(Writing(text))

    async def configure(self, opened: Message) -> None:
        """Set the model and then the effort, each only if the agent offers a way."""
        agent = self.launch.agent
        options = opened.get("configOptions") or []
        model = _find_option(options, "model", "model")
        if agent.model != DEFAULT_MODEL and model:
            chosen = await self.set_option(model["id"], agent.model)
            options = chosen.get("configOptions") or options  # Efforts vary by model.
        elif agent.model != DEFAULT_MODEL and opened.get("models"):
            await self.call("session/set_model", sessionId=self.session, modelId=agent.model)
        effort = _find_option(options, "thought_level", "effort")
        if effort and agent.effort in acp_plans.values_of(effort):
            await self.set_option(effort["id"], agent.effort)

    async def set_option(self, option: str, value: str) -> Message:
        if self._modes and option == self._modes.option and value != self._modes.plan:
            self._modes.work = value
        choice = {"sessionId": self.session, "configId": option, "value": value}
        return await self.call("session/set_config_option", **choice)

    # A turn.

    async def enter(self, mode: Mode) -> bool:
        if not self.session:
            await self._open_session()
        if self._modes is None:
            return False
        id = self._modes.plan if mode == "plan" else self._modes.work
        self._is_heard = False
        if self._modes.option:
            await self.set_option(self._modes.option, id)
        else:
            await self.call("session/set_mode", sessionId=self.session, modeId=id)
        return True

    async def prompt(self, text: str) -> None:
        if not self.session:
            await self._open_session()
        self.listener.tell(SessionSeen(self.session))
        self._tool_calls = {}
        self.send_prompt(text)
        self.listener.underway.set()
        reason = await self._await_prompts()
        if reason == "refusal":
            self.listener.tell(Failed("the model refused to answer", "other"))
        elif reason in _CUT_SHORT:
            self.listener.tell(Said(_CUT_SHORT[reason]))

    def send_prompt(self, text: str) -> None:
        self._is_heard = True
        sent = self.send("session/prompt", sessionId=self.session, **self.prompt_params(text))
        self.unanswered_prompts.append(sent)

    async def _await_prompts(self) -> str:
        """Wait until each prompt of this turn is answered, and return why the last one stopped."""
        result: Message = {}
        try:
            while self.unanswered_prompts:
                await self.unanswered_prompts[0].answered.wait()
                result = await self.unanswered_prompts.pop(0).result()
        finally:
            self.end_message()
        self.listener.tell(Spent(self.usage_of(result), self._totals))
        return str(result.get("stopReason"))

    async def interrupt(self) -> None:
        if self.unanswered_prompts:
            self.notify("session/cancel", sessionId=self.session)
            for id in list(self._open_requests):
                self._cancel_request(id)
            try:
                await self._await_prompts()
            except RpcError:
                return

    def _cancel_request(self, id: object) -> None:
        """ACP wants an answer even to a request that is no longer of use."""
        self.listener.withdraw(id)
        if id in self._open_requests:
            self._open_requests.pop(id)({"outcome": {"outcome": "cancelled"}})

    def end_message(self) -> None:
        if self._chunks:
            self.listener.tell(Said("".join(self._chunks)))
            self._chunks = []

    def failure_of(self, error: RpcError) -> Failed:
        if isinstance(error, _Unusable):
            return error.failure
        if error.code == AUTH_REQUIRED:
            return Failed("; ".join([str(error), *self._sign_in_methods]), "signed_out")
        is_http_status = isinstance(error.code, int) and 400 <= error.code <= 599
        return Failed(str(error), status=error.code if is_http_status else None)

    # The session.

    async def _open_session(self) -> None:
        hello = await self.call("initialize", protocolVersion=VERSION, clientCapabilities={})
        if hello.get("protocolVersion", VERSION) != VERSION:
            problem = f"it speaks version {hello['protocolVersion']} of ACP, not {VERSION}"
            raise _Unusable(Failed(problem, "protocol"))
        for method in hello.get("authMethods") or ():
            self._sign_in_methods.append(str(method.get("description") or method.get("name")))
        where = {"cwd": str(self.launch.cwd), "mcpServers": self._tool_servers()}
        if self.launch.resume:
            opened = await self._reopen(hello.get("agentCapabilities") or {}, where)
        else:
            opened = await self.call("session/new", **where)
        self.session = self.launch.resume or str(opened["sessionId"])
        self._modes = acp_plans.find_modes(opened)
        if self._modes is None and self.unstated_modes:
            self._modes = acp_plans.Modes(*self.unstated_modes)
        await self.configure(opened)

    def _tool_servers(self) -> list[Message]:
        if not self.launch.tools:
            return []
        program, *args = self.launch.tools
        env = [{"name": name, "value": value} for name, value in self.launch.tool_env.items()]
        return [{"name": "enso", "command": program, "args": args, "env": env}]

    async def _reopen(self, capabilities: Message, where: Message) -> Message:
        # The capability is offered as an empty object, which is false.
        can_resume = (capabilities.get("sessionCapabilities") or {}).get("resume") is not None
        if not can_resume and not capabilities.get("loadSession"):
            raise _Unusable(Failed("it cannot reopen a session", "unknown_session"))
        method = "session/resume" if can_resume else "session/load"
        try:
            opened = await self.call(method, sessionId=self.launch.resume, **where)
        except RpcError as error:
            # ACP has no error for a lost session, so it is whatever is not plainly something else.
            failure = self.failure_of(error)
            if classify(failure) in ("signed_out", "rate_limit", "outage"):
                raise
            raise _Unusable(Failed(failure.detail, "unknown_session")) from None
        if not can_resume:
            await self._outwait_replay()
        return opened

    async def _outwait_replay(self) -> None:
        """The history should come before the answer to the load, but some agents send it after."""
        heard = None
        while heard != self.lines_heard:
            heard = self.lines_heard
            await trio.sleep(REPLAY_SILENCE)

    # What the agent sends.

    def notified(self, method: str, params: Message) -> None:
        if method == "$/cancel_request" and params.get("requestId") in self._open_requests:
            self._cancel_request(params["requestId"])
        if not self._is_heard or params.get("sessionId") != self.session:
            return
        update = params.get("update") or {}
        if update.get("sessionUpdate") == "usage_update":
            self.listener.tell(ContextUsed(update.get("used"), update.get("size")))
        match update.get("sessionUpdate"), update:
            case "agent_message_chunk", {"content": dict(content)}:
                if update.get("messageId") != self._message_id:
                    self.end_message()
                    self._message_id = update.get("messageId")
                self.heard_text(acp_calls.text_of(content))
            case "agent_thought_chunk", _:
                self.listener.tell(Working())
            case "tool_call", _:
                self._note_tool_call(update)
            case "tool_call_update", {"rawInput": _} if update.get("status") != "completed":
                self._note_tool_call(update)
            case "usage_update", {"cost": {"amount": amount, "currency": "USD"}} if amount:
                self._totals = Usage(cost_usd=float(amount))
            case "retry_state", {"type": "retrying", "attempt": int(attempt)}:
                self.listener.tell(Retrying(kind_of_words(str(update.get("reason"))), attempt))

    def _note_tool_call(self, update: Message) -> Message:
        """Merge an update into what is known of its call, and return the whole."""
        fields = self._tool_calls.setdefault(update.get("toolCallId"), {})
        # A permission request may come with no arguments, although its call has some.
        fields.update(
            (name, value) for name, value in update.items() if value not in (None, {}, [])
        )
        fields.setdefault("firstKind", fields.get("kind"))
        fields.setdefault("firstTitle", fields.get("title"))
        self.end_message()
        self.listener.tell(ToolUsed(fields["firstTitle"] or "tool", gist(fields.get("rawInput"))))
        return fields

    def asked(self, id: object, method: str, params: Message, respond: Respond) -> bool:
        if method != "session/request_permission":
            self.end_message()
            return acp_plans.take_extension(self, id, method, params, respond)
        fields = self._note_tool_call(params.get("toolCall") or {})
        call = self.read_call(fields)
        plan = acp_plans.plan_in(fields)
        options = params.get("options") or []

        def answer(decision: Decision) -> None:
            if self._open_requests.pop(id, None):
                self.pass_on_reason(decision)
                respond({"outcome": acp_calls.outcome_for(decision, options)})

        def decide_plan(verdict: PlanVerdict) -> None:
            if verdict.kind == "revise":  # A rejection cannot carry the person's words.
                self.follow_up(verdict.words)
            answer(Decision(verdict.kind == "go"))

        self._open_requests[id] = respond
        if plan is not None:
            self.propose(plan, decide_plan, id)
        else:
            self.ask(call, answer, id)
        return True


def _find_option(options: list[Message], category: str, usual_id: str) -> Message | None:
    for option in options:
        if option.get("category") == category or option.get("id") == usual_id:
            return option
    return None
