"""Who may use Enso, what agents may do unasked, and what they have asked for or been refused."""

from starlette.responses import Response

from enso.authority.store import list_grants
from enso.guests.people import list_people
from enso.outbox.store import open_questions
from enso.runs.store import recent_refusals
from enso.web.visit import Visit

REFUSED_RUNS = 10


def access(visit: Visit) -> Response:
    db = visit.db
    questions = open_questions(db) if visit.service["running"] else []
    return visit.render(
        "access.html",
        questions=visit.page_of(questions, "questions"),
        people=visit.page_of(list_people(db, visit.config), "people"),
        grants=visit.page_of(list_grants(db)),
        refused=recent_refusals(db, REFUSED_RUNS),
    )
