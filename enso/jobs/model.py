"""Jobs, and when they are due."""

import re
from datetime import datetime, timedelta, tzinfo
from pathlib import Path

from attrs import Factory, field, frozen

from enso.config.agents import Agent
from enso.core.place import Place
from enso.schedules.schedule import Schedule


@frozen
class Header:
    """The keys of a JOB.md's frontmatter."""

    name: str
    workspace: str
    enabled: bool
    schedule: str | None = None
    timezone: str | None = None
    events: bool = field(default=False, kw_only=True)
    on_mail: str | None = field(default=None, kw_only=True)  # A search, or * for all mail.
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
    deliver: bool = field(default=False, kw_only=True)
    catch_up: bool = False
    misfire_grace_seconds: int = 300
    allow: list[str] = Factory(list)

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
        """When this changes, the job starts afresh and waits for its next slot.

        A stage job needs no slot, since it starts as soon as a task is ready.
        """
        if self.schedule and self.header.enabled and not self.header.stage:
            return f"{self.schedule.text} {self.zone}"
        return ""


@frozen
class BrokenJob:
    """A JOB.md that cannot run. Each problem gives its line and its fix."""

    name: str
    directory: Path
    problems: list[str]


@frozen
class JobState:
    """What Enso remembers of a job. No slot up to `cursor` fires."""

    name: str
    rhythm: str
    cursor: datetime
    missed_slot: datetime | None = None
    missed_reason: str = ""


@frozen
class JobsChanged:
    """Something under jobs/ has been written or removed."""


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


def has_input(prompt: str) -> bool:
    return re.search(r"\{\{ *input *\}\}", prompt) is not None


def filled(prompt: str, prerun_output: str, input: str) -> str:
    """The prompt with its placeholders replaced, in one pass, so that data is never expanded."""
    values = {"prerun_output": prerun_output, "input": input}
    return re.sub(r"\{\{ *(prerun_output|input) *\}\}", lambda found: values[found[1]], prompt)
