"""Slots that went by without a run, and telling the owner of them once."""

from datetime import datetime, tzinfo

import apsw
from attrs import frozen

from enso.core.place import Place
from enso.jobs.model import Due, Job
from enso.outbox import button_store
from enso.outbox.model import Action, Offer
from enso.outbox.store import add_background
from enso.schedules.schedule import slots_between
from enso.store import after_commit, fetch, scalar


@frozen
class MissedSlots:
    """A job's slots that are later than `since`, up to `last`."""

    id: int
    job: str
    since: datetime
    last: datetime
    reason: str
    ran_since: bool


@frozen
class SlotsMissed:
    """There are missed slots to report."""


def record(db: apsw.Connection, name: str, due: Due, reason: str) -> None:
    """Keep what `due` misses. Call this just before the job's cursor moves past it."""
    if due.missed is None:
        return
    db.execute(
        """
        INSERT INTO _enso_missed_slots (job, since, last, reason, ran_since)
        SELECT name, cursor, :missed, :reason, :missed < :slot FROM _enso_jobs
        WHERE name = :name AND cursor < :slot
        """,
        {"name": name, "slot": due.slot, "missed": due.missed, "reason": reason},
    )
    after_commit(SlotsMissed())


def has_run(db: apsw.Connection, name: str, slot: datetime) -> bool:
    return bool(scalar(db, "SELECT 1 FROM _enso_runs WHERE job = ? AND slot = ?", (name, slot)))


def give_back(db: apsw.Connection, name: str, instant: datetime) -> None:
    """Move a job's cursor back to `instant`. The slots after it no longer count as missed."""
    db.execute("UPDATE _enso_jobs SET cursor = ? WHERE name = ?", (instant, name))
    db.execute("DELETE FROM _enso_missed_slots WHERE job = ? AND last > ?", (name, instant))
    sql = """
        UPDATE _enso_jobs SET missed_slot = NULL, missed_reason = ''
        WHERE name = ? AND missed_slot > ? RETURNING 1
    """
    if scalar(db, sql, (name, instant)):
        button_store.withdraw(db, f"missed:{name}", "The clock was ahead, and has been set back.")


def any_unreported(db: apsw.Connection) -> bool:
    return bool(scalar(db, "SELECT 1 FROM _enso_missed_slots LIMIT 1"))


def take_unreported(db: apsw.Connection) -> list[MissedSlots]:
    return fetch(db, MissedSlots, "DELETE FROM _enso_missed_slots RETURNING *")


def tell(db: apsw.Connection, job: Job, missed: MissedSlots, place: Place, zone: tzinfo) -> None:
    assert job.schedule
    slots = slots_between(job.schedule, job.schedule.after(missed.since), missed.last, zone)
    text = f"Job `{job.name}` did not run {slots}: {missed.reason}."
    actions = [run_button(job.name)]
    if missed.ran_since:
        text += " Its latest run was still in time."
    add_background(db, place, Offer(text, actions, f"missed:{job.name}"), f"job:{job.name}")


def run_button(name: str) -> Action:
    return Action("Run", "jobs.run_now", {"name": name})
