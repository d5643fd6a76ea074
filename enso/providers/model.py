"""A provider turn: what goes in, the events it streams, and how it ends."""

from pathlib import Path
from typing import Literal

from attrs import Factory, astuple, frozen

from enso.config.agents import Agent

Trouble = Literal[
    "missing",
    "signed_out",
    "rate_limit",
    "outage",
    "unknown_session",
    "denied",
    "protocol",
    "other",
]


@frozen
class Usage:
    """None means that the provider did not say. `input_tokens` leaves out the cached ones."""

    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None

    def __add__(self, other: "Usage") -> "Usage":
        pairs = zip(astuple(self), astuple(other), strict=True)
        return Usage(*(b if a is None else a + (b or 0) for a, b in pairs))

    def since(self, earlier: "Usage") -> "Usage":
        """The growth of running totals. One that shrank was reset, so all of it is new."""
        pairs = zip(astuple(self), astuple(earlier), strict=True)
        return Usage(*(a if a is None or b is None or a < b else a - b for a, b in pairs))


@frozen
class Session:
    id: str
    totals: Usage = Usage()


@frozen
class Turn:
    """One prompt for one agent. Unless `structured`, it is a batch run: no session, no usage."""

    agent: Agent
    workspace: str
    prompt: str
    timeout: float
    variables: dict[str, str] = Factory(dict)
    session: Session | None = None
    structured: bool = True
    cwd: Path | None = None  # The workspace, unless given.


@frozen
class SessionSeen:
    id: str


@frozen
class Working:
    """The model has begun to think or write."""


@frozen
class ToolUsed:
    name: str
    detail: str = ""


@frozen
class Retrying:
    trouble: Trouble
    attempt: int


@frozen
class Said:
    """A candidate for the reply. It replaces earlier ones, unless it comes `after` them."""

    text: str
    after: bool = False


@frozen
class Refused:
    """The CLI did not permit a tool call."""

    tool: str


@frozen
class Spent:
    """`step` adds to this turn; `totals` are counters that run over the whole session."""

    step: Usage = Usage()
    totals: Usage = Usage()


@frozen
class Failed:
    detail: str
    trouble: Trouble | None = None


@frozen
class Question:
    """A tool call that the CLI wants a person's leave for. `call` is the whole of it."""

    tool: str
    call: str


Event = SessionSeen | Working | ToolUsed | Retrying | Said | Refused | Spent | Failed


@frozen
class Outcome:
    """`error` is one plain sentence with its fix, set unless the status is ok."""

    agent: Agent
    status: Literal["ok", "error", "timeout", "stopped"]
    text: str = ""
    error: str = ""
    trouble: Trouble | None = None
    session: Session | None = None
    usage: Usage = Usage()
    exit_code: int | None = None
    tool_ran: bool = False
    refused: tuple[str, ...] = ()
    session_lost: bool = False  # The saved session was gone, so this ran in a new one.
