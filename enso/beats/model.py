"""Beats, and the rules of their timing."""

from datetime import datetime, timedelta, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

from attrs import Factory, frozen

from enso.authority.model import Refusal
from enso.config.agents import Agent
from enso.core.place import Place
from enso.core.times import zone_named
from enso.schedules.schedule import Schedule

State = Literal["active", "paused", "fulfilled", "cancelled", "expired"]
Check = Literal["quiet", "ready", "failed"]
RunStatus = Literal["running", "ok", "error", "timeout", "stopped", "interrupted"]
ActionStatus = Literal["pending", "succeeded", "failed", "uncertain"]

GATE = "gate.sh"
RETRY = timedelta(minutes=5)  # Also how often a one-shot asks a gate that has not opened.
OVERDUE = timedelta(minutes=5)  # How long ago a time may be and still count as now.
LATE = timedelta(minutes=1)  # From when a run is told that it is late.
DEFAULT_WAIT = timedelta(hours=1)
MAX_GATE_FAILURES = 5
MAX_RUN_FAILURES = 3
MAX_WAITS = 50
MAX_EVIDENCE = 10  # Pieces that one run is shown.


@frozen
class Beat:
    """`next_at` is the next check; `followup_at` wakes the agent even if the gate is quiet.

    `problem` is what last went wrong, until it clears. The failure counts are of those in a row.
    A `reminder` sends its instructions as they are, and starts no agent. Without a `timezone` it
    follows the home's, and `home_zone` is what that was when `next_at` was worked out.
    """

    id: int
    ref: str
    state: State
    revision: int
    title: str
    instructions: str
    completion: str
    allowed_actions: str
    workspace: str
    agent: Agent
    notify: Place
    created_at: datetime
    at: datetime | None = None
    schedule: str | None = None
    timezone: str | None = None
    gate: str | None = None
    llm_checks: bool = False
    expires_at: datetime | None = None
    followup_at: datetime | None = None
    timeout: int = 900
    gate_timeout: int = 120
    next_at: datetime | None = None
    checkpoint: str = ""
    last_check_at: datetime | None = None
    last_check: Check | None = None
    problem: str = ""
    gate_failures: int = 0
    run_failures: int = 0
    waits: int = 0
    closed_at: datetime | None = None
    allow: list[str] = Factory(list)
    reminder: bool = False
    on_mail: str | None = None
    watch: str | None = None
    home_zone: str | None = None

    @property
    def subject(self) -> str:
        """Its name among grants, notices, buttons and the work that has read mail."""
        return f"beat:{self.ref}"

    @property
    def due_at(self) -> datetime | None:
        """When it is next assessed."""
        if self.state == "active":
            return earliest(self.next_at, self.followup_at)
        return None

    @property
    def has_run_out(self) -> bool:
        """Whether its schedule has ended, and nothing else will wake it."""
        return self.state == "active" and bool(self.schedule) and not (self.due_at or self.on_mail)

    def has_expired(self, now: datetime) -> bool:
        return not self.closed_at and (has_come(self.expires_at, now) or self.has_run_out)

    def schedule_in(self, home_zone: tzinfo) -> Schedule | None:
        zone = ZoneInfo(self.timezone) if self.timezone else home_zone
        if self.schedule:
            return Schedule.parse(self.schedule, zone)
        return None

    def slot_after(self, instant: datetime) -> datetime | None:
        schedule = self.schedule_in(zone_named(self.home_zone))
        if schedule:
            return earliest(*schedule.upcoming(instant, 1))
        return None


@frozen
class Event:
    """A line of a beat's history. Evidence is `pending` until a run settles it."""

    id: int
    at: datetime
    kind: str
    actor: str
    message: str
    pending: bool


@frozen
class BeatRun:
    """It is `superseded` once someone else pauses, changes or closes its beat."""

    id: int
    beat_id: int
    revision: int
    status: RunStatus
    settled: bool
    superseded: bool
    started_at: datetime
    ended_at: datetime | None
    error: str
    output: str
    refused: list[Refusal] = Factory(list)


@frozen
class BeatChanged:
    ref: str


@frozen
class Action:
    key: str
    status: ActionStatus
    message: str
    at: datetime


def earliest(*instants: datetime | None) -> datetime | None:
    return min(filter(None, instants), default=None)


def has_come(instant: datetime | None, now: datetime) -> bool:
    return instant is not None and instant <= now
