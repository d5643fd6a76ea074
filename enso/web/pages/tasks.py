"""The board, one stage's full list, and a task."""

from attrs import frozen
from starlette.responses import Response

from enso.config.projects import BACKLOG, BLOCKED, BUILT_IN, DONE
from enso.tasks import store
from enso.tasks.model import Task
from enso.today.needs import task_item
from enso.web.visit import PAGE_SIZE, Missing, Visit

CARDS = 6  # To a lane; the stage's own page lists the rest.


@frozen
class Lane:
    stage: str
    total: int
    tasks: list[Task]


def board(visit: Visit) -> Response:
    counts = store.counts(visit.db)
    keys = dict.fromkeys([*visit.config.projects, *counts])
    lanes = {key: _lanes(visit, key, counts.get(key, {})) for key in keys}
    return visit.render("board.html", lanes=lanes, counts=counts)


def _lanes(visit: Visit, key: str, counts: dict[str, int]) -> list[Lane]:
    """A project's stages, with those that hold tasks though config.json no longer names them."""
    project = visit.config.projects.get(key)
    own = project.stage_names if project else []
    others = [stage for stage in counts if stage not in (*own, *BUILT_IN)]
    return [
        Lane(stage, counts.get(stage, 0), store.list_tasks(visit.db, key, stage, limit=CARDS))
        for stage in (BACKLOG, *own, *others, BLOCKED, DONE)
        if stage in counts or stage in own
    ]


def stage(visit: Visit, key: str, stage: str) -> Response:
    tasks = visit.page_at(
        lambda start, size: store.list_tasks(visit.db, key, stage, limit=size, offset=start)
    )
    if not tasks.items and key not in visit.config.projects:
        raise Missing("project")
    return visit.render("stage.html", key=key, stage=stage, tasks=tasks)


def task(visit: Visit, ref: str) -> Response:
    found = visit.find("task", store.find, ref)
    checks = store.evidence(visit.db, found.ref, visit.number("before"), PAGE_SIZE)
    return visit.render(
        "task.html",
        task=found,
        need=task_item(visit.db, found, visit.config),
        events=visit.page_before(lambda id, size: store.timeline(visit.db, found.ref, id, size)),
        checks={check.id: check for check in checks},
        hooks=[hook for hook in store.hooks(visit.db, found.ref) if hook.state != "delivered"],
    )
