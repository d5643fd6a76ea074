"""A task, and what is recorded about it."""

import re
from datetime import datetime
from pathlib import Path
from typing import Literal

from attrs import Factory, frozen

from enso.config.projects import CANCELLED, DONE
from enso.core.errors import EnsoError
from enso.core.place import Place

Verb = Literal["advance", "return", "block", "resume", "drop", "release"]

CUT_SHORT = "Enso stopped in the middle of the run."


@frozen
class Claim:
    """The right to work on a task, held by a run or by a person's own run of the checks.

    A claim that a person has `revoked` can move nothing, but keeps others out until its
    processes have stopped.
    """

    owner: str
    holder: str
    run_id: int | None
    since: datetime
    revoked: bool = False


@frozen
class Submission:
    """A move that a run has asked for. It is `final` once the run's agent has stopped cleanly."""

    verb: Verb
    message: str
    after: list[str] = Factory(list)
    final: bool = False


@frozen
class Block:
    """Why a task is blocked, and the stage it goes back to."""

    stage: str
    reason: str
    until: Literal["person", "tasks", "approval"] = "person"


@frozen
class Spent:
    """The budgets that a task has used.

    Returns count for its whole life, and the rest for one visit to a stage.
    """

    repairs: int = 0
    repair_seconds: float = 0.0
    silent_runs: int = 0
    returns: dict[str, int] = Factory(dict)


@frozen
class Worktree:
    """A task's worktree. It is recorded before it is made, so that no crash can lose it."""

    repo: Path
    path: Path
    branch: str
    base: str
    state: Literal["planned", "added", "ready", "removed"] = "planned"
    kept: str = ""  # Why the last sweep left it.


@frozen
class TaskLink:
    kind: str
    value: str


@frozen
class Task:
    ref: str
    project: str
    title: str
    body: str
    stage: str
    priority: int
    origin: Place | None
    created_at: datetime
    updated_at: datetime
    after: list[str] = Factory(list)
    refs: list[TaskLink] = Factory(list)
    attention: bool = False
    handoff: str = ""  # The message that brought it to this stage.
    feedback: str = ""  # Why this stage's last submission was not accepted.
    block: Block | None = None
    claim: Claim | None = None
    submission: Submission | None = None
    spent: Spent = Spent()
    worktree: Worktree | None = None
    approved: list[str] = Factory(list)  # Changes to protected paths, as `Git.changes` has them.
    landing: str | None = None  # A checked commit that may have reached the base already.

    @property
    def closed(self) -> bool:
        return self.stage in (DONE, CANCELLED)

    @property
    def held(self) -> bool:
        return self.claim is not None and not self.claim.revoked

    @property
    def working_stage(self) -> str:
        """Its stage or, while it is blocked, the one that it left."""
        if self.block:
            return self.block.stage
        return self.stage

    @property
    def live_worktree(self) -> Worktree | None:
        if self.worktree and self.worktree.state != "removed":
            return self.worktree
        return None


@frozen
class Event:
    """A line of the timeline. `candidate` is the commit that it is about."""

    id: int
    at: datetime
    kind: str
    actor: str
    run_id: int | None
    message: str
    from_stage: str | None
    to_stage: str | None
    candidate: str | None


@frozen
class Evidence:
    """One execution of a check. `id` is that of its event on the timeline."""

    at: datetime
    stage: str
    name: str
    command: str
    candidate: str | None
    ok: bool
    verdict: str
    duration_ms: int
    output: str
    id: int = 0


@frozen
class Hook:
    """A lifecycle command owed for one transition."""

    id: int
    event_id: int
    name: str
    command: str
    from_stage: str
    to_stage: str
    state: Literal["pending", "delivered", "failed"]
    tries: int
    output: str


@frozen
class TaskMoved:
    """A task has changed its stage or lost its claim."""

    ref: str


def changed_path(change: str) -> str:
    """The path in a change, which is written as a blob's id, a space and the path."""
    return change.partition(" ")[2]


def parse_key(text: str) -> str:
    """The canonical spelling of a project's key."""
    return text.strip().upper()


def parse_ref(text: str) -> str:
    """The canonical spelling of a reference: `en-1` is EN-001."""
    parts = re.fullmatch(r"([A-Z][A-Z0-9]*)-([0-9]{1,9})", text.strip().upper())
    if not parts:
        raise EnsoError(
            f"{text[:80]!r} is not a task reference.",
            hint="They look like EN-001. See them: enso task list",
        )
    return format_ref(parts[1], int(parts[2]))


def format_ref(project: str, number: int) -> str:
    return f"{project}-{number:03}"


@frozen
class StageMayHaveWork:
    """A task may have become ready, or a stage job free."""
