"""The stream-json protocol: its output lines, and the input that keeps a process live."""

import itertools
import math
import re
from collections.abc import Callable, Iterator

import trio
from attrs import evolve

from enso.providers import resets
from enso.providers.calls import gist, show_arguments, show_edit, text_at, texts_at, web_call
from enso.providers.failures import kind_of_status
from enso.providers.launch import Cli, Launch
from enso.providers.model import (
    BackgroundCommands,
    Decision,
    Event,
    Failed,
    FailureKind,
    FailureSignalled,
    Finished,
    LimitResets,
    Mode,
    Plan,
    PlanVerdict,
    Refused,
    Retrying,
    Said,
    SessionSeen,
    Spent,
    SpentSoFar,
    ToolCall,
    ToolUsed,
    Usage,
    Working,
    Writing,
)
from enso.providers.protocols.base import MISSHAPEN, Message, Protocol
from enso.providers.protocols.elicitation import Elicitation
from enso.providers.protocols.forms import read_questions

# How long after a result the CLI may still begin another pass, for a message it has not read yet.
UNREAD_PATIENCE = 10.0
_QUESTION_TOOL = "AskUserQuestion"
_PLAN_TOOL = "ExitPlanMode"
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_ERROR_KINDS: dict[object, FailureKind] = {
    "authentication_failed": "signed_out",
    "billing_error": "rate_limit",
    "rate_limit": "rate_limit",
    "server_error": "outage",
    "overloaded": "outage",
}


def read_events(line: Message) -> Iterator[Event]:
    match line:
        case {"type": "system", "subtype": "init", "session_id": session}:
            yield SessionSeen(str(session))
        case {"type": "system", "subtype": "api_retry", "attempt": int(attempt)}:
            kind = _ERROR_KINDS.get(line.get("error")) or kind_of_status(line.get("error_status"))
            yield Retrying(kind or "outage", attempt)
        case {"type": "system", "subtype": "background_tasks_changed", "tasks": list(tasks)}:
            yield BackgroundCommands(len(tasks))
        case {"type": "rate_limit_event", "rate_limit_info": {"isUsingOverage": True}}:
            pass  # The plan's own allowance is spent, but paid usage carries on.
        case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"} as limit}:
            yield FailureSignalled("rate_limit")
            resets_at = resets.from_epoch(limit.get("resetsAt"))
            if resets_at:
                yield LimitResets(resets_at)
        case {
            "type": "stream_event",
            "event": {"delta": {"type": "text_delta", "text": str(text)}},
        }:
            if not line.get("parent_tool_use_id"):
                yield Writing(text)
        case {"type": "assistant"} if line.get("error") or line.get("is_api_error_message"):
            # Its text is the CLI's complaint, which the result repeats.
            if line.get("error") in _ERROR_KINDS:
                yield FailureSignalled(_ERROR_KINDS[line["error"]])
        case {"type": "assistant", "message": {"content": list(blocks)} as message}:
            is_subagent = bool(line.get("parent_tool_use_id"))
            for block in blocks:
                yield _block_event(block, is_subagent)
            if message.get("usage"):
                yield SpentSoFar(str(message.get("id")), _usage(message["usage"]))
        case {"type": "result"} if not _ends_an_empty_pass(line):
            yield from _result_events(line)
            yield Finished()


def _ends_an_empty_pass(result: Message) -> bool:
    """On resuming, the CLI notes a background command that had died, before it reads the prompt."""
    return result.get("origin") == {"kind": "task-notification"} and result.get("num_turns") == 0


def _block_event(block: object, is_subagent: bool) -> Event:
    match block:
        case {"type": "tool_use", "name": str(name), **rest}:
            return ToolUsed(name, gist(rest.get("input")))
        case {"type": "text", "text": str(text)} if not is_subagent:
            return Said(text)
    return Working()


def _usage(counts: Message) -> Usage:
    fresh = (counts.get("input_tokens") or 0) + (counts.get("cache_creation_input_tokens") or 0)
    return Usage(fresh, counts.get("cache_read_input_tokens"), counts.get("output_tokens"))


def _pass_usage(result: Message) -> Usage:
    """`usage` leaves out subagents, so the figures by model are preferred."""
    by_model = result.get("model_usage_since_last_result")
    if not by_model:
        return _usage(result["usage"])
    total = Usage()
    for counts in by_model.values():
        fresh = (counts.get("inputTokens") or 0) + (counts.get("cacheCreationInputTokens") or 0)
        total += Usage(fresh, counts.get("cacheReadInputTokens"), counts.get("outputTokens"))
    return total


def _result_events(line: Message) -> Iterator[Event]:
    if line.get("usage"):
        yield Spent(_pass_usage(line), Usage(cost_usd=line.get("total_cost_usd")))
    for denial in line.get("permission_denials") or ():
        if denial["tool_name"] not in (_QUESTION_TOOL, _PLAN_TOOL):
            yield Refused(tool_call(denial["tool_name"], denial.get("tool_input")))
    if line.get("is_error"):
        detail = line.get("result") or "; ".join(line.get("errors") or ())
        yield Failed(detail, status=line.get("api_error_status"))
        return
    if line.get("session_id"):
        yield SessionSeen(str(line["session_id"]))
    yield Said(line.get("result") or "", summary=True)


def tool_call(tool: str, arguments: object) -> ToolCall:
    call = ToolCall(tool, show_arguments(arguments))
    paths = texts_at(arguments, "file_path", "notebook_path", "path")
    match tool, arguments:
        case "Bash" | "Monitor", {"command": str(command), **rest}:
            # Any value counts, since the CLI also takes the word "true" for a yes.
            leaves = rest.get("dangerouslyDisableSandbox") not in (None, False)
            return evolve(call, kind="outside" if leaves else "shell", command=command)
        case "SandboxNetworkAccess", {"host": str(host)}:
            return evolve(call, kind="host", host=host.lower())
        case "Read", _:
            return evolve(call, kind="read", paths=paths)
        case "Glob", {"pattern": str(pattern)} if pattern.startswith(("/", "~")) or ".." in pattern:
            return evolve(call, kind="unruled")
        case "Glob" | "Grep", _:
            return evolve(call, kind="read", paths=paths or (".",))
        case "Edit" | "MultiEdit" | "Write" | "NotebookEdit", _:
            return evolve(call, kind="write", paths=paths, shown=show_edit(arguments) or call.shown)
        case "WebFetch" | "WebSearch", _:
            return web_call(call, arguments)
    return call


def _requested_call(request: Message) -> ToolCall:
    """The call of a permission request, with the CLI's reason for asking."""
    call = tool_call(request["tool_name"], request.get("input"))
    reason = _COLOURS.sub("", text_at(request, "decision_reason"))
    if reason:
        call = evolve(call, shown=f"{call.shown}\n\nAsked because: {reason}")
    if request.get("requires_user_interaction"):
        call = evolve(call, kind="unruled")
    return call


class StreamJson(Protocol):
    """The CLI works in passes, each from an `init` line to a `result`.

    A turn is one pass, or two if a steer just missed the first. When a background command ends,
    the CLI begins a pass by itself, between turns.
    """

    can_assign_session = True

    def __init__(self, provider: Cli, launch: Launch) -> None:
        super().__init__(provider, launch)
        ours = ["--input-format", "stream-json", "--replay-user-messages"]
        if not any("--permission-prompt-tool" in arg for arg in launch.args):
            ours += ["--permission-prompt-tool", "stdio"]
        self.command = provider.command(evolve(launch, args=[*ours, *launch.args]))
        self._turn: trio.CancelScope | None = None  # The turn ends at its deadline.
        self._unread: list[str] = []  # Messages that the CLI has not echoed yet.
        self._in_pass = False
        self._work_mode = ""  # Its permission mode when it is not planning, once that is known.
        self._request_ids = itertools.count(1)
        self._requests: dict[str, trio.MemorySendChannel[Message]] = {}
        self._asked_about: set[str] = set()  # The ids of tool uses, until the pass's result.

    async def take_turn(self, prompt: str, mode: Mode | None = None) -> None:
        if mode and not await self._enter(mode) and mode == "plan":
            self.fail_to_plan()
            return
        # The result of a pass that is underway already is not the answer to this prompt.
        self._unread = [prompt] if self._in_pass else []
        self._in_pass = True
        self._say(prompt)
        self.listener.underway.set()
        with trio.CancelScope() as self._turn:
            await trio.sleep_forever()

    async def steer(self, text: str) -> bool:
        if self._turn is None or self._turn.cancel_called:
            return False
        self._unread.append(text)
        self._say(text)
        self._set_turn_deadline()
        return True

    async def _enter(self, mode: Mode) -> bool:
        if not self._work_mode:
            started = await self._request(subtype="initialize")
            self._note_mode((started.get("response") or {}).get("current_permission_mode"))
        name = "plan" if mode == "plan" else self._work_mode or "default"
        changed = await self._request(subtype="set_permission_mode", mode=name)
        return changed.get("subtype") == "success"

    def _note_mode(self, name: object) -> None:
        if isinstance(name, str) and name != "plan":
            self._work_mode = name

    async def _request(self, **request: object) -> Message:
        id = f"enso-{next(self._request_ids)}"
        self._requests[id], response = trio.open_memory_channel[Message](1)
        self.write({"type": "control_request", "request_id": id, "request": request})
        return await response.receive()

    def hear(self, message: Message) -> None:
        if message.get("permission_denials"):
            message["permission_denials"] = self._unasked(message["permission_denials"])
        for event in self.provider.events(message):
            self.listener.tell(event)
        match message:
            case {"type": "control_response", "response": {"request_id": str(id)} as response}:
                if id in self._requests:
                    self._requests.pop(id).send_nowait(response)
            case {"type": "control_request", "request_id": id, "request": dict(request)}:
                self._asked(id, request)
            case {"type": "control_cancel_request", "request_id": id}:
                self.listener.withdraw(id)
            case {"type": "user", "message": {"content": str(text)}}:
                self._unread = [sent for sent in self._unread if sent not in text]
            case {"type": "system", "subtype": "init"}:
                self._note_mode(message.get("permissionMode"))
                self._in_pass = True
                self._set_turn_deadline()
            case {"type": "result"} if not _ends_an_empty_pass(message):
                self._in_pass = False
                self._asked_about.clear()
                if message.get("is_error"):
                    self._unread = []
                self._set_turn_deadline()

    def _unasked(self, denials: list[Message]) -> list[Message]:
        """Leave out the denials that Enso gave, which are on record already."""
        return [each for each in denials if each.get("tool_use_id") not in self._asked_about]

    def _set_turn_deadline(self) -> None:
        if self._turn is None:
            return
        if self._in_pass:
            self._turn.deadline = math.inf
        elif self._unread:
            self._turn.deadline = trio.current_time() + UNREAD_PATIENCE
        else:
            self._turn.cancel()

    def _say(self, text: str) -> None:
        self.write({"type": "user", "message": {"role": "user", "content": text}})

    def _asked(self, id: object, request: Message) -> None:
        def respond(subtype: str, **body: object) -> None:
            response = {"subtype": subtype, "request_id": id, **body}
            self.write({"type": "control_response", "response": response})

        def succeed(response: Message) -> None:
            respond("success", response=response)

        try:
            match request:
                case {"subtype": "can_use_tool", "tool_name": str()}:
                    self._may_use(id, request, succeed)
                case {"subtype": "elicitation", "mcp_server_name": str(server)}:
                    asking = Elicitation(self, id, server, text_at(request, "message"), succeed)
                    schema = request.get("requested_schema")
                    asking.put(request.get("mode"), schema, request.get("url"))
                case _:
                    respond("error", error="Enso does not handle this request.")
        except MISSHAPEN:  # A request without an answer would hang the turn.
            respond("error", error="Enso cannot read this request.")

    def _may_use(self, id: object, request: Message, respond: Callable[[Message], None]) -> None:
        """Questions and plans come as permission requests too, and are told apart here."""
        tool = request["tool_name"]
        arguments = request["input"]

        def allow(updated: object) -> None:
            respond({"behavior": "allow", "updatedInput": updated})

        def decide(decision: Decision) -> None:
            if decision.allowed:
                allow(arguments)
            else:
                respond({"behavior": "deny", "message": decision.reason})

        def decide_plan(verdict: PlanVerdict) -> None:
            decide(Decision(verdict.kind == "go", verdict.words))

        def answer(answers: list[list[str]]) -> None:
            texts = [question["question"] for question in arguments["questions"]]
            joined = dict(zip(texts, map(", ".join, answers), strict=True))
            allow(arguments | {"answers": joined})

        if tool == _QUESTION_TOOL:
            self.listener.inquire(read_questions(arguments["questions"]), answer, id)
        elif tool == _PLAN_TOOL:
            self.propose(Plan(text_at(arguments, "plan")), decide_plan, id)
        elif self._doubts_a_sandboxed_command(request):
            allow(arguments)
        else:
            self._asked_about.update(texts_at(request, "tool_use_id"))
            self.ask(_requested_call(request), decide, id)

    def _doubts_a_sandboxed_command(self, request: Message) -> bool:
        """Whether it asks only since it cannot tell what a command does, as with a variable in it.

        It then gives a reason. It gives none if one of the owner's own rules has it ask.
        """
        if self.launch.sandbox is None or not self.provider.has_own_sandbox or self.is_planning:
            return False
        return _requested_call(request).kind == "shell" and bool(request.get("decision_reason"))
