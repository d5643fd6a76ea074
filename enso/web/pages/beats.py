"""Beats and their history."""

from starlette.responses import Response

from enso.beats import store
from enso.beats.details import overview
from enso.today.needs import uncertain_actions
from enso.web.pages.changes import deed_by
from enso.web.visit import Visit

RECENT_RUNS = 10


def beats(visit: Visit) -> Response:
    every = store.list_beats(visit.db)
    page = visit.page_at(
        lambda start, size: [overview(each, visit.zone) for each in every[start : start + size]]
    )
    return visit.render("beats.html", beats=page)


def beat(visit: Visit, ref: str) -> Response:
    found = visit.find("beat", store.find, ref)
    runs = store.runs(visit.db, found.id, RECENT_RUNS)
    return visit.render(
        "beat.html",
        beat=overview(found, visit.zone),
        baseline=store.baseline(visit.db, found),
        doubts=[item for item in uncertain_actions(visit.db) if item.name == found.ref],
        events=visit.page_before(lambda id, size: store.history(visit.db, found.id, id, size)),
        runs=runs,
        deeds={run.id: deed_by(visit, f"run:{run.id}") for run in runs},
        actions=visit.page_of(store.actions(visit.db, found.id), "actions"),
    )
