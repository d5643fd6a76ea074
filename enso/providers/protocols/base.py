"""What every protocol supplies. A protocol reads and writes messages, and starts no process."""

import json
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import trio
from attrs import Factory, evolve, frozen

from enso.core import processes
from enso.core.folders import is_inside, resolved
from enso.providers.calls import is_open_in_sandbox, is_protected, paths_of, stays_in_own_folders
from enso.providers.launch import Cli, Command, Launch
from enso.providers.model import (
    AgentQuestion,
    Decision,
    Event,
    Failed,
    Mode,
    NoAnswer,
    PathsAllowed,
    Plan,
    PlanVerdict,
    ToolCall,
)

Message = dict[str, Any]
OnDecision = Callable[[Decision], None]
OnAnswers = Callable[[list[list[str]]], None]  # Is given one list for each question.
OnVerdict = Callable[[PlanVerdict], None]
# What reading a message of an unexpected shape can raise.
MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
NO_PLAN_MODE = "has no plan mode here, so nothing was run. Ask for a plan in plain words."
_GO_AHEAD = "The user has approved the plan. Carry it out now."
log = logging.getLogger(__name__)


class UnsupportedFlag(Exception):
    """One of the user's flags would lose its meaning, so the CLI must run once per turn."""


def _ignore(news: object) -> None:
    """Nobody is listening."""


def _deny(call: ToolCall, answer: OnDecision, id: object) -> None:
    answer(Decision(False, NoAnswer.TURN_ENDED))


def _leave_unanswered(questions: list[AgentQuestion], answer: OnAnswers, id: object) -> None:
    answer([[NoAnswer.TURN_ENDED] for _ in questions])


def _hold_back(plan: Plan, answer: OnVerdict, id: object) -> None:
    answer(PlanVerdict("stop", NoAnswer.TURN_ENDED))


@frozen
class TurnListener:
    """Receives a turn's events, and answers its permission requests, questions and plans.

    Each request comes with the CLI's id for it. One that is withdrawn by that id gets no answer.
    By default, as between turns, events are dropped and requests are denied.
    """

    tell: Callable[[Event], None] = _ignore
    ask: Callable[[ToolCall, OnDecision, object], None] = _deny
    underway: trio.Event = Factory(trio.Event)  # Set once the CLI has the prompt.
    inquire: Callable[[list[AgentQuestion], OnAnswers, object], None] = _leave_unanswered
    propose: Callable[[Plan, OnVerdict, object], None] = _hold_back
    withdraw: Callable[[object], None] = _ignore


class Protocol(ABC):
    """Enso's side of the conversation with one process."""

    command: Command
    takes_more_turns = True
    can_assign_session = False  # Whether it passes on the id that Enso chose for a new session.

    def __init__(self, provider: Cli, launch: Launch) -> None:
        self.provider = provider
        self.launch = launch
        self.listener = TurnListener()
        self.lines_heard = 0
        self.is_planning = False  # Whether this turn began with a plan that is not yet approved.
        self.stdin, self.outgoing = trio.open_memory_channel[str](math.inf)

    def write(self, message: Message) -> None:
        self.stdin.send_nowait(json.dumps(message, ensure_ascii=False) + "\n")

    async def read(self, stdout: trio.abc.ReceiveStream) -> None:
        """Hear each JSON line. CLIs print banners and change shapes, and neither ends a turn."""
        async for line in processes.lines(stdout):
            self.lines_heard += 1
            try:
                if line.lstrip().startswith(b"{"):
                    self.hear(json.loads(line))
            except MISSHAPEN:
                log.debug("%s wrote an unreadable line of %d bytes", self.provider.name, len(line))

    @abstractmethod
    def hear(self, message: Message) -> None:
        """Handle what the CLI wrote. Unknown messages are ignored, and unknown requests refused."""

    @abstractmethod
    async def take_turn(self, prompt: str, mode: Mode | None = None) -> None:
        """Send the prompt and return with the CLI's result. The first turn opens the session.

        The CLI is first put into `mode`, if one is given. If it cannot plan, the turn fails.
        """

    async def converse(self, prompt: str, mode: Mode | None) -> None:
        """Take a turn, and as many more as it takes to settle its plan.

        Some CLIs ask for a plan to be approved in the middle of a turn. Others write it and
        stop, and then the verdict is the next prompt.
        """
        self.is_planning = mode == "plan"
        await self.take_turn(prompt, mode)
        while self.is_planning:
            verdict = await self._review_what_was_said()
            if verdict.kind == "go":
                await self.take_turn(from_enso(_GO_AHEAD), "work")
            elif verdict.kind == "revise":
                await self.take_turn(from_enso(verdict.words), "plan")
            else:
                self.is_planning = False

    async def _review_what_was_said(self) -> PlanVerdict:
        send, receive = trio.open_memory_channel[PlanVerdict](1)
        self.propose(Plan(implied=True), send.send_nowait, None)
        return await receive.receive()

    def propose(self, plan: Plan, answer: OnVerdict, id: object) -> None:
        """Have a plan reviewed. Its approval ends the planning."""

        def decided(verdict: PlanVerdict) -> None:
            if verdict.kind == "go":
                self.is_planning = False
            answer(verdict)

        self.listener.propose(plan, decided, id)

    def ask(self, call: ToolCall, answer: OnDecision, id: object) -> None:
        """Pass on a permission request, unless a plan or the sandbox settles it."""
        if self.must_wait_for_plan(call):
            answer(Decision(False, "No file may be changed until the plan is approved."))
        elif is_protected(call, self.launch):
            caveat = "A CLI or Git may execute that file, outside the sandbox."
            self.listener.ask(evolve(call, kind="unruled", caveat=caveat), answer, id)
        elif self._is_contained(call) or self.permits(call):
            answer(Decision(True))
        else:
            self.listener.ask(self._as_it_would_run(call), partial(self._decided, call, answer), id)

    def _decided(self, call: ToolCall, answer: OnDecision, decision: Decision) -> None:
        is_wrapped = self.launch.sandbox is not None and not self.provider.has_own_sandbox
        is_hidden = call.kind in ("read", "write") and not is_open_in_sandbox(call, self.launch)
        if decision.allowed and is_wrapped and is_hidden:
            paths = tuple(map(resolved, paths_of(call, self.launch)))
            self.listener.tell(PathsAllowed(paths, is_for_writing=call.kind == "write"))
        answer(decision)

    def permits(self, call: ToolCall) -> bool:
        """Whether a call goes ahead without the approver, by the rules of this CLI."""
        return False

    def _is_contained(self, call: ToolCall) -> bool:
        if call.kind == "write" and self.provider.asks_about_edits(self.launch.args):
            return False
        if self.launch.lacks_sandbox:
            return stays_in_own_folders(call, self.launch)
        return is_open_in_sandbox(call, self.launch)

    def _as_it_would_run(self, call: ToolCall) -> ToolCall:
        if self.launch.lacks_sandbox and call.kind == "shell":
            return evolve(call, kind="outside", caveat="No sandbox works here; see `enso doctor`.")
        if self.launch.sandbox is None or self.provider.has_own_sandbox:
            return call
        if call.kind == "shell":
            return evolve(call, caveat="It runs in the sandbox, but has the network.")
        return call

    def must_wait_for_plan(self, call: ToolCall) -> bool:
        """A CLI keeps its own draft of the plan outside the run's folders, and may edit that."""
        if not self.is_planning or call.kind != "write":
            return False
        return any(is_inside(self.launch.cwd / path, self.launch.folders) for path in call.paths)

    def fail_to_plan(self) -> None:
        self.listener.tell(Failed(f"it {NO_PLAN_MODE}", "other"))

    async def steer(self, text: str) -> bool:
        """Add to the turn that is underway. False if the CLI did not take it."""
        return False

    async def interrupt(self) -> None:  # noqa: B027
        """Let the CLI wind up a cancelled turn. Its process is ended straight afterwards."""


def from_enso(text: str) -> str:
    """A prompt that Enso adds to a turn, headed so that the agent knows who is speaking."""
    return f"[From Enso]\n{text}"


def parse_flags(args: list[str], known: Mapping[str, bool]) -> Iterator[tuple[str, str]]:
    """Each flag with its value. `known` says of each flag that is understood whether it has one."""
    words = iter(args)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag not in known:
            raise UnsupportedFlag(flag)
        if known[flag] and not equals:
            value = next(words, "")
        yield flag, value


class LiveCli(Cli):
    def live(self, launch: Launch) -> Protocol | None:
        """A protocol that can ask, be steered and stay warm. It may raise `UnsupportedFlag`."""
        return None
