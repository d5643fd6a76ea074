"""Going on after a subscription's usage limit has reset, for chat turns, jobs and beats.

The stopped work may have acted, so it is never run again. Its session gets a new prompt that says
what was interrupted. The plan is a row, which is written together with the notice that tells of it.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo
from typing import Literal

import apsw
from attrs import astuple, frozen

from actors import Node
from enso.config.agents import Agent
from enso.core.errors import EnsoError
from enso.core.text import as_data, opening
from enso.core.times import now
from enso.engine.rounds import rounds
from enso.operations import ROUTINE, Env, operation
from enso.outbox import button_store
from enso.outbox.model import Action, Offer
from enso.providers.model import Outcome, Session
from enso.store import after_commit, fetch, fetch_one

Kind = Literal["chat", "job", "beat"]

MAX_IN_A_ROW = 5
MAX_QUOTED = 8000  # Characters of the interrupted request that the new prompt repeats.
# The wait if the stated reset has passed already, as it has when the two clocks disagree.
RETRY = timedelta(minutes=1)
# Further than the next tick, so that an actor's own timer covers the seconds in between.
LOOKAHEAD_SECONDS = 75
# A stage's plan waits for a run to claim its task. After this long, the task has gone elsewhere.
STAGE_PATIENCE_SECONDS = 86_400
TOO_OFTEN = f"It has gone on {MAX_IN_A_ROW} times and met the limit each time, so it ends here."
HEADER = "[Going on after a usage limit — written by Enso]"


@frozen
class Continuation:
    """The plan to go on with the turn or run `stopped_id`. The schema explains the fields."""

    kind: Kind
    stopped_id: int
    name: str
    at: datetime
    agent: Agent
    session: Session
    number: int = 1
    request: str = ""
    task: str | None = None
    by_hand: bool = False
    turn_id: int | None = None
    workspace: str = ""
    repository: str = ""  # A chat turn's, if it did not run in the workspace.
    account: str = ""  # Whose chat turn it is.

    @property
    def seconds_left(self) -> float:
        return (self.at - now()).total_seconds()

    @property
    def subject(self) -> str:
        return f"continuation:{self.kind}:{self.stopped_id}"


@frozen
class ContinuationsChanged:
    kind: Kind
    name: str


@frozen
class PlanDue:
    kind: Kind
    name: str


def soonest_to_reset(tried: Sequence[Outcome]) -> Outcome | None:
    """Which of a turn's agents to go on with, if a limit stopped it. The last may be a fallback."""
    last = tried[-1]
    if last.status != "error":
        return None
    if last.tool_ran:  # Only its session knows what has been done.
        tried = [last]
    resets = {each.resets_at: each for each in reversed(tried) if each.resets_at and each.session}
    if not resets:
        return None
    return resets[min(resets)]


def plan(
    kind: Kind,
    stopped_id: int,
    name: str,
    workspace: str,
    outcome: Outcome,
    earlier: Continuation | None,
) -> Continuation | None:
    """The plan for an outcome, if it can go on. `earlier` is the plan that it was carrying out."""
    if outcome.resets_at is None or outcome.session is None:
        return None
    number = 1
    if earlier is not None:
        number = earlier.number + 1
    if number > MAX_IN_A_ROW:
        return None
    at = outcome.resets_at
    if at <= now():
        at = now() + RETRY
    return Continuation(
        kind, stopped_id, name, at, outcome.agent, outcome.session, number, workspace=workspace
    )


def prompt(request: str) -> str:
    """What the session is told. The request is quoted, so that it is not taken for a new one."""
    lines = [
        HEADER,
        "A usage limit interrupted your work in this session, and it has now reset. Check what you "
        "have done already, and do none of it again. Then finish the rest, unless something said "
        "since has settled or changed it.",
    ]
    request = opening(request, MAX_QUOTED)
    if request:
        lines += ["This is the request that was interrupted:", as_data(request)]
    return "\n".join(lines)


def say_reset(agent: Agent, at: datetime, zone: tzinfo) -> str:
    local = at.astimezone(zone)
    return (
        f"The limit of {agent.provider} resets on {local:%A, %B} {local.day} at {local:%H:%M %Z}."
    )


def offer(continuation: Continuation, text: str) -> Offer:
    """The notice of a plan, with the button that calls it off."""
    args = {"kind": continuation.kind, "id": continuation.stopped_id}
    return Offer(text, [Action("Cancel", "runs.cancel", args)], continuation.subject)


def add(db: apsw.Connection, continuation: Continuation) -> None:
    sql = "INSERT INTO _enso_continuations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    db.execute(sql, astuple(continuation, recurse=False))
    after_commit(ContinuationsChanged(continuation.kind, continuation.name))


def waiting(
    db: apsw.Connection, kind: Kind | None = None, name: str | None = None
) -> list[Continuation]:
    """The plans that have not been taken up yet, the earliest first."""
    sql = """
        SELECT * FROM _enso_continuations
        WHERE kind = coalesce(?, kind) AND name = coalesce(?, name) AND turn_id IS NULL
        ORDER BY at, stopped_id
    """
    return fetch(db, Continuation, sql, (kind, name))


def of_turn(db: apsw.Connection, turn_id: int) -> Continuation | None:
    """The plan that this chat turn carries out, if it is not an ordinary one."""
    sql = "SELECT * FROM _enso_continuations WHERE turn_id = ?"
    return fetch_one(db, Continuation, sql, (turn_id,))


def remove(db: apsw.Connection, continuation: Continuation, verdict: str = "") -> bool:
    """End a plan, and show `verdict` in place of its button. False if it had ended already."""
    sql = "DELETE FROM _enso_continuations WHERE kind = ? AND stopped_id = ?"
    db.execute(sql, (continuation.kind, continuation.stopped_id))
    existed = db.changes() > 0
    button_store.withdraw(db, continuation.subject, verdict)
    after_commit(ContinuationsChanged(continuation.kind, continuation.name))
    return existed


def end(
    db: apsw.Connection, kind: Kind, name: str | None, verdict: str = "", /, **fields: object
) -> int:
    """`remove` the waiting plans whose fields have these values. Returns how many there were."""
    ended = 0
    for each in waiting(db, kind, name):
        if all(getattr(each, field) == value for field, value in fields.items()):
            ended += remove(db, each, verdict)
    return ended


def watcher(env: Env) -> Node:
    """The actor that says when a plan is due. It says so on each tick until the plan has ended."""

    async def look() -> float | None:
        for each in await env.db.read(waiting):
            seconds = each.seconds_left
            if seconds > 0:
                return seconds if seconds <= LOOKAHEAD_SECONDS else None
            if each.task and seconds < -STAGE_PATIENCE_SECONDS:
                await env.db.write(remove, each)
            elif env.admission.is_open:
                env.wakeups.send(PlanDue(each.kind, each.name))
        return None

    return rounds(env, "limits", look, ContinuationsChanged)


@frozen
class Cancel:
    kind: Kind
    id: int


@operation("runs.cancel", effect=ROUTINE, for_guests=True)
async def cancel(request: Cancel, env: Env) -> str:
    only: dict[str, object] = {"stopped_id": request.id}
    if env.guest_workspace:
        only["workspace"] = env.guest_workspace
    if not await env.db.write(end, request.kind, None, "Cancelled.", **only):
        raise EnsoError(
            "That is not waiting for a usage limit to reset, so there is nothing to cancel."
        )
    return "Cancelled. It will not go on."
