"""A job's run, and the programs that it started."""

from datetime import datetime
from typing import Literal

from attrs import Factory, frozen

from enso.authority.model import Refusal
from enso.config.agents import Agent

JobRunStatus = Literal["running", "ok", "no_work", "skipped", "prerun_error", "timeout", "error"]
Trigger = Literal["schedule", "ready", "manual", "event", "continuation"]
AttemptKind = Literal["prerun", "provider", "postrun"]
FAILURES = ("prerun_error", "timeout", "error")
INTERRUPTED = "The run was interrupted, and is not repeated."
MAX_KEPT = 32_000  # Characters of each output that a run keeps.


@frozen
class Result:
    """How a run, or a part of one, ended. `error` is a sentence fit for chat."""

    status: JobRunStatus
    output: str = ""
    error: str = ""
    exit_code: int | None = None


@frozen
class Run:
    """`note` is a remark that changes no status, such as a prerun's traceback."""

    id: int
    job: str
    workspace: str
    trigger: Trigger
    status: JobRunStatus
    started_at: datetime
    ended_at: datetime | None = None
    duration_ms: int | None = None
    slot: datetime | None = None
    late: bool = False
    agent: Agent | None = None
    task: str | None = None
    event_id: int | None = None
    exit_code: int | None = None
    output: str = ""
    error: str = ""
    note: str = ""
    refused: list[Refusal] = Factory(list)


@frozen
class Attempt:
    """One program that a run started: a hook, or a provider turn, which `number` counts."""

    kind: AttemptKind
    number: int
    status: str
    started_at: datetime
    duration_ms: int
    exit_code: int | None = None
    output: str = ""
    error: str = ""
    session: str | None = None


def tail(text: str) -> str:
    if len(text) <= MAX_KEPT:
        return text
    return f"…{text[1 - MAX_KEPT :]}"
