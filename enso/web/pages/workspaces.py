"""What agents have to work with: workspaces and skills."""

from pathlib import Path
from typing import get_args

from starlette.responses import Response

from enso.core.errors import EnsoError
from enso.core.files import read_text
from enso.memory.model import Reader
from enso.memory.profile import Profile
from enso.providers.catalog import provider_for
from enso.skills.loading import loading
from enso.skills.model import Scope
from enso.skills.scopes import find_skills, instructions
from enso.web.visit import Missing, Visit

_SCOPES = get_args(Scope)


def workspaces(visit: Visit) -> Response:
    return visit.render("workspaces.html", names=visit.page_of(visit.home.workspace_names()))


def workspace(visit: Visit, name: str) -> Response:
    if name not in visit.home.workspace_names():
        raise Missing("workspace")
    provider = provider_for(visit.config, visit.config.agent_for(name).provider)
    return visit.render(
        "workspace.html",
        name=name,
        own_instructions=_instructions(visit.home.workspace(name)),
        home_instructions=_instructions(visit.home.root),
        skills=visit.page_of(loading(find_skills(visit.home, name), provider)),
        profile=Profile.of(visit.db, Reader.of(name, visit.config)),
    )


def _instructions(folder: Path) -> str:
    try:
        return read_text(folder / "AGENTS.md")
    except EnsoError as error:
        return str(error)


def skills(visit: Visit) -> Response:
    wanted = [each for each in find_skills(visit.home) if visit.query("scope") in ("", each.scope)]
    wanted.sort(key=lambda each: _SCOPES.index(each.scope))
    return visit.render("skills.html", skills=visit.page_of(wanted), scopes=_SCOPES)


def skill(visit: Visit, scope: str, name: str) -> Response:
    for each in find_skills(visit.home):
        if (each.scope, each.name, each.workspace or "") == (scope, name, visit.query("workspace")):
            return visit.render("skill.html", skill=each, instructions=instructions(each))
    raise Missing("skill")
