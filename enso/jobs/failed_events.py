"""Events that have failed and are kept, and telling the owner of them."""

from datetime import datetime

import apsw
from attrs import frozen

from enso.core.text import count
from enso.jobs import events
from enso.outbox import button_store, notices
from enso.outbox.model import Action, Offer
from enso.outbox.store import add_background
from enso.runs import store as runs
from enso.runs.alerts import REPEAT_AFTER
from enso.runs.fingerprint import fingerprint
from enso.runs.model import INTERRUPTED, Run
from enso.store import fetch


@frozen
class FailedEvents:
    """How many of a job's events have failed. The other fields are of the latest failure."""

    job: str
    count: int
    run_id: int
    at: datetime
    error: str


def by_job(db: apsw.Connection, job: str | None = None) -> list[FailedEvents]:
    # Beside `max`, SQLite takes the plain columns from the row that has the maximum.
    sql = f"""
        SELECT run.job, count(*) AS count, max(run.id) AS run_id, ended_at AS at,
               iif(error = '', note, error) AS error
        FROM _enso_job_events AS event JOIN _enso_runs AS run ON run.id = run_id
        WHERE NOT event.settled AND {events.STATE} = 'failed' AND run.job = coalesce(?, run.job)
        GROUP BY run.job
    """
    return fetch(db, FailedEvents, sql, (job,))


def count_of(db: apsw.Connection, job: str) -> int:
    return sum(failed.count for failed in by_job(db, job))


def buttons(job: str, last_run: int) -> list[Action]:
    """Rerun and Dismiss. They leave alone what fails after `last_run`, which nobody has seen."""
    args = {"name": job, "all": True, "last_run": last_run}
    return [
        Action("Rerun", "jobs.events.rerun", args),
        Action("Dismiss", "jobs.events.dismiss", args),
    ]


def tell_of_failure(db: apsw.Connection, run: Run, why: str) -> None:
    """Tell that a run's event has failed.

    The same failure is told again after a day, or once the queue is empty and twice as many events
    are kept. So a burst takes two messages, and the second has its count.
    """
    place = runs.alert_place(db, run.id)
    if place is None:
        return
    kept = count_of(db, run.job)
    failure = f"run {run.id}" if why == INTERRUPTED else fingerprint(why)
    told_count, told_failure = _last_told(db, run.job)
    has_doubled = kept >= 2 * told_count and not events.count_waiting(db, run.job)
    number = kept if failure != told_failure or has_doubled else told_count
    news = f"Job `{run.job}` failed on event {run.event_id}. {why}\nSee: `enso runs show {run.id}`"
    notices.tell_once(
        db,
        _subject(run.job),
        f"{number} {failure}",
        place,
        _offer(run, news, kept),
        source=f"job:{run.job}",
        repeat_after=REPEAT_AFTER,
    )


def tell_of_success(db: apsw.Connection, run: Run) -> None:
    """End a series of failures, and give its count if the last notice did not have them all."""
    place = runs.alert_place(db, run.id)
    told_count, _ = _last_told(db, run.job)
    kept = count_of(db, run.job)
    if place and 0 < told_count < kept:
        news = f"Job `{run.job}` has worked on event {run.event_id}."
        add_background(db, place, _offer(run, news, kept), f"job:{run.job}")
    forget(db, run.job)


def forget(db: apsw.Connection, job: str) -> None:
    """Make the next failure news, and take back the buttons if no failed event is left."""
    notices.settle(db, _subject(job))
    if not count_of(db, job):
        button_store.withdraw(db, _subject(job), "No failed event is left.")


def _offer(run: Run, news: str, kept: int) -> Offer:
    text = (
        f"{news}\nEnso keeps {count(kept, 'failed event')} for you to rerun or dismiss: "
        f"`enso job events {run.job}`"
    )
    return Offer(text, buttons(run.job, run.id), _subject(run.job))


def _last_told(db: apsw.Connection, job: str) -> tuple[int, str]:
    """The count and the failure that the last notice gave."""
    number, _, failure = (notices.last_told(db, _subject(job)) or "0").partition(" ")
    return int(number), failure


def _subject(job: str) -> str:
    return f"failed:{job}"
