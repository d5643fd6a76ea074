"""What agents have to work with: workspaces, skills and registered tables."""

from starlette.responses import Response

from enso.core.errors import EnsoError
from enso.core.files import read_text
from enso.skills.scopes import find_skills, instructions
from enso.tables import store
from enso.tables.model import Table
from enso.web.visit import Missing, Visit

_SCOPES = ("workspace", "enso", "user")


def workspaces(visit: Visit) -> Response:
    return visit.render("workspaces.html", names=visit.page_of(visit.home.workspace_names()))


def workspace(visit: Visit, name: str) -> Response:
    if name not in visit.home.workspace_names():
        raise Missing("workspace")
    try:
        text = read_text(visit.home.workspace(name) / "AGENTS.md")
    except EnsoError as error:
        text = str(error)
    found = visit.page_of(find_skills(visit.home, name))
    return visit.render("workspace.html", name=name, instructions=text, skills=found)


def skills(visit: Visit) -> Response:
    wanted = [each for each in find_skills(visit.home) if visit.query("scope") in ("", each.scope)]
    wanted.sort(key=lambda each: _SCOPES.index(each.scope))
    return visit.render("skills.html", skills=visit.page_of(wanted), scopes=_SCOPES)


def skill(visit: Visit, scope: str, name: str) -> Response:
    for each in find_skills(visit.home):
        if (each.scope, each.name, each.workspace or "") == (scope, name, visit.query("workspace")):
            return visit.render("skill.html", skill=each, instructions=instructions(each))
    raise Missing("skill")


def tables(visit: Visit) -> Response:
    return visit.render("tables.html", tables=visit.page_of(_registered(visit)))


def table(visit: Visit, name: str) -> Response:
    if not any(each.name == name and each.kind != "missing" for each in _registered(visit)):
        raise Missing("table")
    return visit.render(
        "table.html",
        schema=store.describe(visit.db, name),
        rows=visit.page_at(lambda start, size: store.page(visit.db, name, size, start).rows),
    )


def _registered(visit: Visit) -> list[Table]:
    return [each for each in store.list_tables(visit.db) if each.registered]
