"""Listing, showing and installing skills."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import trio
from attrs import asdict, frozen

from enso.core.documents import parse_json
from enso.core.errors import EnsoError
from enso.core.files import read_text
from enso.operations import ROUTINE, Env, Named, Nothing, needs_consent, operation
from enso.operations.registry import closed_to_guests
from enso.skills import catalog
from enso.skills.model import RECEIPT, Receipt, Skill
from enso.skills.scopes import find_skills, home_skills, instructions


@frozen
class ListSkills:
    workspace: str | None = None
    all: bool = False


@frozen
class Show:
    name: str
    workspace: str | None = None


@frozen
class Available:
    name: str
    description: str
    requires: list[str]
    installed: bool


@frozen
class Installed:
    name: str
    path: Path
    commit: str
    receipts: list[Receipt]  # Those of its requirements, then its own.


@operation("skills.list", effect=ROUTINE, needs_db=False, for_guests=True)
async def list_skills(request: ListSkills, env: Env) -> list[Skill]:
    workspace = _within_reach(request.workspace, env)
    if request.workspace or request.all:
        return await trio.to_thread.run_sync(find_skills, env.home, workspace)
    return await trio.to_thread.run_sync(home_skills, env.home)


@operation("skills.show", effect=ROUTINE, needs_db=False, for_guests=True)
async def show(request: Show, env: Env) -> dict[str, Any]:
    """Return a skill. If several have the name, it is the one nearest the caller's workspace."""
    workspace = _within_reach(request.workspace, env)
    skills = await trio.to_thread.run_sync(find_skills, env.home, workspace)
    here = (None, workspace or env.caller.workspace)
    for skill in sorted(skills, key=lambda skill: skill.workspace not in here):
        if request.name.lower() in skill.names:
            return asdict(skill) | {"instructions": instructions(skill), "receipt": _receipt(skill)}
    raise EnsoError(
        f"There is no skill named {request.name[:80]}.",
        hint="See: enso skill list --all, or enso skill list --available",
    )


@operation("skills.available", effect=ROUTINE, needs_db=False)
async def available(request: Nothing, env: Env) -> list[Available]:
    return [
        Available(name, offer.description, offer.requires, (env.home.skills / name).is_dir())
        for name, offer in sorted((await _pin(env)).offers.items())
    ]


@operation("skills.install", effect=needs_consent("Install a skill"), needs_db=False)
async def install(request: Named, env: Env) -> Installed:
    env.home.require()
    name = request.name.lower()
    pinned = await _pin(env)
    receipts = await catalog.install(env.home, pinned, name)
    return Installed(name, env.home.skills / name, pinned.commit, receipts)


def _within_reach(workspace: str | None, env: Env) -> str | None:
    """The workspace to look in, or None for all of them. A guest's agent has only its own."""
    own = env.guest_workspace
    if own and workspace and workspace != own:
        raise closed_to_guests()
    return own or workspace


async def _pin(env: Env) -> catalog.Pinned:
    return await catalog.pin(env.variable("ENSO_SKILLS_URL"))


def _receipt(skill: Skill) -> object:
    with suppress(EnsoError):
        return parse_json(read_text(skill.path / RECEIPT), RECEIPT)
    return None
