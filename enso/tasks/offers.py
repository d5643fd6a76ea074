"""The buttons that a task has while it waits for a person."""

import apsw

from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.outbox.model import Action
from enso.tasks import store
from enso.tasks.model import Task


def actions_for(db: apsw.Connection, task: Task, config: Config) -> list[Action]:
    project = config.projects.get(task.project)
    if project is None:
        return []
    seen = {"ref": task.ref, "seen": _last_change(db, task.ref)}
    stage = project.stage(task.stage)
    actions = []
    if stage and stage.human:
        actions.append(Action("Approve", "tasks.approve", seen))
        if project.return_target(stage):
            actions.append(Action("Return", "tasks.return", seen))
    if (task.block and task.block.until == "person") or store.hooks(db, task.ref, "failed"):
        actions.append(Action("Retry", "tasks.retry", seen))
    return actions


def check_unchanged(db: apsw.Connection, ref: str, seen: int) -> None:
    """Raise if the task has been moved or edited since its buttons were offered."""
    task = store.find(db, ref)
    if _last_change(db, task.ref) != seen:
        raise EnsoError(
            f"{task.ref} has changed since that message, so nothing was done.",
            hint=f"It is now in {task.stage}.",
        )


def _last_change(db: apsw.Connection, ref: str) -> int:
    """The id of the newest event that changed where the task is, or what it asks for."""
    moved = store.timeline(db, ref, limit=1, kind="moved")
    edited = store.timeline(db, ref, limit=1, kind="edited")
    return max((event.id for event in [*moved, *edited]), default=0)
