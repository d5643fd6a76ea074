"""The stored plans of jobs that a usage limit stopped. See `enso.runs.continuations`."""

import apsw

from enso.outbox.store import add_background
from enso.runs import continuations, store
from enso.runs.continuations import Continuation
from enso.runs.model import Run


def keep(db: apsw.Connection, run: Run, plan: Continuation) -> None:
    """Store a closed run's plan. Its notice takes the place of a failure alert."""
    continuations.add(db, plan)
    place = store.alert_place(db, run.id)
    if place is not None:
        text = f"Job `{run.job}` was stopped. {run.error} Until then the job starts no other run."
        add_background(db, place, continuations.offer(plan, text), f"job:{run.job}")


def take_for_task(db: apsw.Connection, job: str, ref: str) -> Continuation | None:
    """Take up the plan of a task that a stage job has just claimed, if it has one."""
    for plan in continuations.waiting(db, "job", job):
        if plan.task == ref:
            continuations.remove(db, plan)
            return plan
    return None


def holding_back(db: apsw.Connection, job: str) -> Continuation | None:
    """The plan that comes before the job's other runs. A stage's does so only until it is due."""
    for plan in continuations.waiting(db, "job", job):
        if plan.task is None or plan.seconds_left > 0:
            return plan
    return None
