"""Beats and their history."""

from starlette.responses import Response

from enso.beats import store
from enso.today.needs import uncertain_actions
from enso.web.visit import Visit

RECENT_RUNS = 10


def beats(visit: Visit) -> Response:
    return visit.render("beats.html", beats=visit.page_of(store.list_beats(visit.db)))


def beat(visit: Visit, ref: str) -> Response:
    found = visit.find("beat", store.find, ref)
    return visit.render(
        "beat.html",
        beat=found,
        doubts=[item for item in uncertain_actions(visit.db) if item.name == found.ref],
        events=visit.page_before(lambda id, size: store.history(visit.db, found.id, id, size)),
        runs=store.runs(visit.db, found.id, RECENT_RUNS),
        actions=visit.page_of(store.actions(visit.db, found.id), "actions"),
    )
