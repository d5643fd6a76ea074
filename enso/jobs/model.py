"""Jobs and their runs."""

import re
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from typing import Literal

from attrs import Factory, frozen

from enso.config.agents import Agent
from enso.core.place import Place
from enso.core.schedule import Schedule

Status = Literal["running", "ok", "no_work", "skipped", "prerun_error", "timeout", "error"]
Trigger = Literal["schedule", "ready", "manual"]
FAILURES = ("prerun_error", "timeout", "error")
MAX_KEPT = 32_000  # Characters of each output that a run keeps.


@frozen
class Header:
    """The keys of a JOB.md's frontmatter."""

    name: str
    workspace: str
    enabled: bool
    schedule: str | None = None
    timezone: str | None = None
    project: str | None = None
    stage: str | None = None
    provider: str | None = None
    model: str | None = None
    effort: str | None = None
    prerun: str | None = None
    postrun: str | None = None
    prerun_timeout: int = 120
    postrun_timeout: int = 120
    timeout: int = 900
    max_followups: int = 2
    concurrency_group: str | None = None
    notify: Place | None = None
    catch_up: bool = False
    misfire_grace_seconds: int = 300

    @property
    def agent(self) -> Agent | None:
        if self.provider and self.model and self.effort:
            return Agent(self.provider.lower(), self.model, self.effort)
        return None


@frozen
class Job:
    """A JOB.md that can run. `name` is its directory's; the header's `name` is only a title."""

    name: str
    directory: Path
    header: Header
    prompt: str
    zone: tzinfo
    schedule: Schedule | None = None
    warnings: list[str] = Factory(list)

    @property
    def rhythm(self) -> str:
        """When this changes, the job starts afresh and waits for its next slot."""
        return f"{self.schedule.cron} {self.zone}" if self.schedule and self.header.enabled else ""


@frozen
class BrokenJob:
    """A JOB.md that cannot run. Each problem gives its line and its fix."""

    name: str
    directory: Path
    problems: list[str]


@frozen
class Result:
    """How a run, or a part of one, ended. `error` is a sentence fit for chat."""

    status: Status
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
    status: Status
    started_at: datetime
    ended_at: datetime | None = None
    duration_ms: int | None = None
    slot: datetime | None = None
    late: bool = False
    agent: Agent | None = None
    task: str | None = None
    exit_code: int | None = None
    output: str = ""
    error: str = ""
    note: str = ""


@frozen
class Attempt:
    """One program that a run started: a hook, or a provider turn, which `number` counts."""

    kind: Literal["prerun", "provider", "postrun"]
    number: int
    status: str
    started_at: datetime
    duration_ms: int
    exit_code: int | None = None
    output: str = ""
    error: str = ""
    session: str | None = None


@frozen
class JobState:
    """What Enso remembers of a job. No slot up to `cursor` fires."""

    name: str
    rhythm: str
    cursor: datetime
    missed_slot: datetime | None = None
    missed_reason: str = ""
    alert: str = ""
    alerted_at: datetime | None = None


@frozen
class Due:
    """What became of the slots since a job's cursor. `slot`, the last of them, runs if `fires`."""

    slot: datetime
    fires: bool
    late: bool
    missed: datetime | None  # The last slot that will never run.


def due(job: Job, cursor: datetime, now: datetime) -> Due | None:
    if job.schedule is None or (slot := job.schedule.latest(cursor, now)) is None:
        return None
    # A tick is never exactly on the minute, so even no grace allows for the slot's own minute.
    late = (now - slot).total_seconds() > max(job.header.misfire_grace_seconds, 59)
    if job.header.catch_up:
        return Due(slot, True, late or job.schedule.after(cursor) < slot, None)
    earlier = job.schedule.latest(cursor, slot - timedelta(seconds=1))
    return Due(slot, not late, late, slot if late else earlier)


def filled(prompt: str, prerun_output: str, input: str) -> str:
    """The prompt with its placeholders replaced, in one pass, so that data is never expanded."""
    values = {"prerun_output": prerun_output, "input": input}
    return re.sub(r"\{\{ *(prerun_output|input) *\}\}", lambda found: values[found[1]], prompt)


def tail(text: str) -> str:
    return text if len(text) <= MAX_KEPT else f"…{text[1 - MAX_KEPT :]}"
