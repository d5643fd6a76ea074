"""A provider turn: what goes in, the events it streams, what it asks, and how it ends."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Literal, Protocol

from attrs import Factory, astuple, evolve, field, frozen

from enso.config.agents import Agent
from enso.engine.callers import ConsentRequest
from enso.sandbox.policy import Openings

FailureKind = Literal[
    "missing",
    "signed_out",
    "rate_limit",
    "outage",
    "unknown_session",
    "unusable_session",  # It is too long for the model, or belongs to another sign-in.
    "denied",
    "protocol",
    "other",
]
CallKind = Literal["shell", "outside", "read", "write", "host", "web", "other", "unruled"]
Mode = Literal["plan", "work"]


@frozen
class Usage:
    """None means that the provider did not say. `input_tokens` leaves out the cached ones."""

    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None

    def __add__(self, other: "Usage") -> "Usage":
        sums = []
        for ours, theirs in zip(astuple(self), astuple(other), strict=True):
            if ours is None:
                sums.append(theirs)
            else:
                sums.append(ours + (theirs or 0))
        return Usage(*sums)

    def since(self, earlier: "Usage") -> "Usage":
        """The growth of running totals. One that shrank was reset, so all of it is new."""
        growth = []
        for total, before in zip(astuple(self), astuple(earlier), strict=True):
            if total is None or before is None or total < before:
                growth.append(total)
            else:
                growth.append(total - before)
        return Usage(*growth)


@frozen
class Price:
    """Dollars for a million tokens of each kind."""

    input: float
    cached: float
    output: float

    def applied_to(self, usage: Usage) -> Usage:
        if usage.cost_usd is not None or usage.input_tokens is None:
            return usage
        cost = usage.input_tokens * self.input
        cost += (usage.cached_tokens or 0) * self.cached
        cost += (usage.output_tokens or 0) * self.output
        return evolve(usage, cost_usd=cost / 1_000_000)


@frozen
class Session:
    id: str
    totals: Usage = Usage()


@frozen
class Continuity:
    """Lets a turn's process outlive it, for the next turn or for a background command."""

    key: str
    warm_seconds: float
    on_late_reply: Callable[["Outcome"], Awaitable[None]]  # For what it says between turns.


@frozen
class Turn:
    """One prompt for one agent."""

    agent: Agent
    workspace: str
    prompt: str
    timeout: float
    variables: dict[str, str] = Factory(dict)
    session: Session | None = None
    continuity: Continuity | None = None
    instructions: Path | None = None  # As in `Launch`.
    plan_first: bool = False  # The agent plans, and acts only if a person then says so.
    new_session_preface: str = ""  # It opens the prompt if `session` has to be replaced.


@frozen
class SessionSeen:
    id: str


@frozen
class Working:
    """The model has begun to think or write."""


@frozen
class Writing:
    """The next few words of a message, which comes whole as `Said` afterwards."""

    text: str


@frozen
class Consulting:
    """The agent is waiting for a person to answer its question or to decide on its plan."""


@frozen
class ToolUsed:
    name: str
    detail: str = ""


@frozen
class Retrying:
    kind: FailureKind
    attempt: int


@frozen
class Said:
    """One whole message from the agent. A `summary` is the CLI's result, which may repeat one."""

    text: str
    summary: bool = False
    is_for_reply: bool = False  # It is no narration, even if it is short and a tool call follows.


@frozen
class Announced:
    """Words that must not wait for the reply. All that was said before them goes along."""

    text: str = ""


@frozen
class Spent:
    """`step` adds to this turn; `totals` are counters that run over the whole session."""

    step: Usage = Usage()
    totals: Usage = Usage()


@frozen
class SpentSoFar:
    """What one model request used. It counts only if the turn is cut short before a `Spent`."""

    request: str
    usage: Usage


@frozen
class ContextUsed:
    """How many tokens the session holds, and how many would fit. Either may come alone."""

    tokens: int | None = None
    window: int | None = None


@frozen
class BackgroundCommands:
    """How many commands the agent has left running."""

    count: int


@frozen
class FailureSignalled:
    """The CLI has named what is going wrong, in a field of its own, ahead of the failure itself."""

    kind: FailureKind


@frozen
class LimitResets:
    """A subscription's usage limit is spent until this instant."""

    at: datetime


@frozen
class Failed:
    """`kind` and the HTTP `status` are given if the CLI stated them apart from its words."""

    detail: str
    kind: FailureKind | None = None
    status: int | None = None


@frozen
class Finished:
    """The CLI has given its result. Its process may well go on."""


@frozen
class ToolCall:
    """A call that the CLI wants permission for.

    `shown` is all of it, for a person to read. The other fields are what grants are matched
    against: a shell call's command and directory, or the paths that are read or written.
    An `outside` call is a command that leaves the sandbox, and a `host` call a command's wish to
    reach `host`. A `web` call fetches from its `host`, or else is a search.
    An `other` call is matched by its tool's name, and an `unruled` one by nothing.
    """

    tool: str
    shown: str
    kind: CallKind = "other"
    command: str = ""
    cwd: str = ""
    paths: tuple[str, ...] = ()
    host: str = ""
    caveat: str = ""  # What else the person should know before they answer.


@frozen
class Refused:
    """The CLI refused a tool call by its own rules, without asking."""

    call: ToolCall


@frozen
class HostBlocked:
    """The CLI's sandbox kept a command from this host, without asking."""

    host: str
    command: str


@frozen
class PathsAllowed:
    """A call was allowed, but it cannot work, since the CLI's wrapper does not hold its paths."""

    paths: tuple[Path, ...]
    is_for_writing: bool


@frozen
class Decision:
    """`reason` is for the agent. It must hear it if `unanswered`, or it would assume a no."""

    allowed: bool
    reason: str = ""
    unanswered: bool = False


@frozen
class Option:
    label: str
    description: str = ""


@frozen
class AgentQuestion:
    """Something that the agent wants to know. No answer to it permits anything."""

    text: str
    options: tuple[Option, ...] = ()
    takes_several: bool = False
    is_aside: bool = False  # The agent works on meanwhile, so its reply may not mention it.


class NoAnswer(StrEnum):
    """What the agent is told in place of an answer."""

    SKIPPED = "(The user skipped this question. Use your own judgement.)"
    NOBODY_THERE = (
        "(No answer: nobody is there to ask. Use your own judgement, and say what you assumed.)"
    )
    NOT_IN_TIME = (
        "(No answer came in time. Do only what does not depend on it, and ask again in your reply.)"
    )
    TURN_ENDED = "(The turn has ended, so nobody can be asked. Say what you need.)"


def is_silence(answer: list[str]) -> bool:
    """Whether nobody responded. Skipping a question is a response."""
    return isinstance(answer[0], NoAnswer) and answer[0] is not NoAnswer.SKIPPED


@frozen
class Plan:
    """Without `text`, the plan is whatever the agent has just said.

    An `implied` plan was not put forward: the agent merely stopped while it was planning.
    """

    text: str = ""
    implied: bool = False


@frozen
class PlanVerdict:
    """`words` say what to revise, or why the plan stops here."""

    kind: Literal["go", "revise", "stop"]
    words: str = ""


class Person(Protocol):
    """Someone who is there to answer the agent. Where None is returned, no answer came in time."""

    async def show(self, markdown: str) -> None:
        """Send some of the agent's words now, ahead of the turn's reply."""

    async def answer(self, question: AgentQuestion, number: int, of: int) -> list[str] | None:
        """The chosen labels or the person's own words. The list is empty if they skipped it."""

    async def review_plan(self) -> PlanVerdict | None:
        """Ask about the plan that has just been shown."""


class Approver(Protocol):
    """Answers a turn's permission requests, from grants or by asking a person."""

    @property
    def person(self) -> Person | None:
        """Whoever can answer the agent's own questions just now. A grant never does."""

    async def openings(self) -> Openings:
        """What its grants add to the sandbox."""

    async def decide(self, call: ToolCall) -> Decision: ...

    async def consent(self, request: ConsentRequest) -> Decision:
        """Ask about something that the agent wants Enso itself to do."""

    def note_refusal(self, call: ToolCall) -> None:
        """Hear of a call that the CLI refused without asking."""


Event = (
    SessionSeen
    | Working
    | Writing
    | Consulting
    | ToolUsed
    | Retrying
    | Said
    | Announced
    | Refused
    | HostBlocked
    | PathsAllowed
    | Spent
    | SpentSoFar
    | ContextUsed
    | BackgroundCommands
    | FailureSignalled
    | LimitResets
    | Failed
    | Finished
)


@frozen
class Outcome:
    """How a turn ended. `error` is one plain sentence with its fix, set unless the status is ok."""

    agent: Agent
    status: Literal["ok", "error", "timeout", "stopped"]
    text: str = ""
    error: str = ""
    failure: FailureKind | None = None
    session: Session | None = None
    usage: Usage = Usage()
    resets_at: datetime | None = field(default=None, kw_only=True)  # If a usage limit stopped it.
    exit_code: int | None = None
    tool_ran: bool = False
    session_lost: FailureKind | None = None  # Why the saved session was given up, if it was.
    ended_background: bool = False  # A command left by the turn before was ended for this one.
    seconds: float = 0.0  # The time it took, less that spent waiting for a person.
    started_as: int | None = None  # The ENSO_TURN_ID that its process was started with.
    context: ContextUsed | None = None
    folders: tuple[Path, ...] = ()  # The run's own, beginning with its working directory.
