"""A task as history keeps it: what it says, and where it stands."""

import apsw
from attrs import evolve

from enso.config.projects import CANCELLED
from enso.core.times import now
from enso.history.keeping import Keeper, State
from enso.history.model import ChangedSince
from enso.store import after_commit
from enso.store.rows import with_fields
from enso.tasks import store
from enso.tasks.model import StageMayHaveWork, TaskMoved

_KEPT = ("title", "body", "priority", "stage", "block", "after", "refs", "attention", "handoff")


class TaskKeeper(Keeper):
    kind = "task"

    def read(self, db: apsw.Connection, subject: str) -> State | None:
        task = store.find(db, subject)
        return {key: getattr(task, key) for key in _KEPT}

    def write(self, db: apsw.Connection, subject: str, state: State | None) -> None:
        """No hook runs for this. Tasks are never deleted, so a new one is cancelled instead."""
        task = store.find(db, subject)
        if task.held:
            raise ChangedSince
        wanted = with_fields(task, state or {"stage": CANCELLED, "block": None, "attention": False})
        store.update(db, evolve(wanted, updated_at=now(), submission=None))
        stages = (task.stage, None if wanted.stage == task.stage else wanted.stage)
        kind = "moved" if stages[1] else "edited"
        store.add_event(db, task.ref, kind, "undo", None, "Put back.", stages, None)
        after_commit(TaskMoved(task.ref))
        after_commit(StageMayHaveWork())
