"""Listing, creating and auditing workspaces."""

from pathlib import Path

from attrs import frozen

from enso.config.agents import Agent
from enso.core.errors import EnsoError
from enso.core.findings import Report
from enso.home.layout import ensure_workspace, prepare_home
from enso.home.paths import check_workspace_name
from enso.operations import ROUTINE, Env, Named, Nothing, operation
from enso.workspaces.audit import audit


@frozen
class Workspace:
    name: str
    path: Path
    agent: Agent
    bindings: list[str]


@frozen
class Audit:
    name: str | None = None
    fix: bool = False


@operation("workspaces.list", effect=ROUTINE, needs_db=False)
async def list_workspaces(request: Nothing, env: Env) -> list[Workspace]:
    return [_describe(name, env) for name in env.home.workspace_names()]


@operation("workspaces.create", effect=ROUTINE, needs_db=False)
async def create(request: Named, env: Env) -> Workspace:
    path = env.home.workspaces / check_workspace_name(request.name)
    if path.exists():
        raise EnsoError(f"The workspace {request.name} already exists, at {path}.")
    made = _describe(request.name, env)  # First, so that a bad config.json leaves nothing behind.
    prepare_home(env.home)
    ensure_workspace(env.home, request.name)
    return made


@operation("workspaces.audit", effect=ROUTINE, needs_db=False)
async def audit_workspaces(request: Audit, env: Env) -> Report:
    return Report.of(audit(env.home, request.name, fix=request.fix))


def _describe(name: str, env: Env) -> Workspace:
    config = env.config
    bound = [key for key, workspace in config.bindings.items() if workspace == name]
    return Workspace(name, env.home.workspaces / name, config.agent_for(name), bound)
