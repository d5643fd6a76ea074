"""Listing, adding and revoking grants, and asking for consent on a command's behalf."""

from attrs import frozen

from enso.authority import store
from enso.authority.model import Grant, scope_in_words
from enso.authority.rules import Rule
from enso.core import lineage, processes
from enso.core.client import DOOR
from enso.core.errors import EnsoError
from enso.core.folders import is_repository, resolved
from enso.operations import ROUTINE, Change, Env, Nothing, Numbered, operation, path_changes
from enso.operations.effects import Access
from enso.sandbox.variables import without

OUTSIDE_TIMEOUT = 600


@frozen
class AddGrant:
    """It has at most one scope, by default the caller's repository or else its workspace."""

    rule: str
    exact: bool = False
    workspace: str | None = None
    repo: str | None = None
    job: str | None = None
    beat: str | None = None


@frozen
class UsePath:
    path: str
    access: Access


@frozen
class RunCommand:
    action: str


@frozen
class RunOutside:
    command: str
    cwd: str


@operation("authority.list", effect=ROUTINE, watches=True)
async def list_grants(request: Nothing, env: Env) -> list[Grant]:
    return await env.db.read(store.list_grants)


async def _add_changes(request: AddGrant, env: Env) -> list[Change]:
    rule = _rule(request, env)
    scope = await _scope(request, env)
    text = f"From now on, let {scope_in_words(scope)} {rule.meaning} ({rule.label})"
    return [Change(text, lasting=f"the grant {rule.label}")]


@operation("authority.add", effect=_add_changes)
async def add(request: AddGrant, env: Env) -> Grant:
    rule = _rule(request, env)
    scope = await _scope(request, env)
    (grant,) = await env.db.write(store.add, scope, [rule])
    return grant


async def _revoke_changes(request: Numbered, env: Env) -> list[Change]:
    grants = [each for each in await env.db.read(store.list_grants) if each.id == request.id]
    return [Change(f"Revoke {grant.label} for {scope_in_words(grant.scope)}") for grant in grants]


@operation("authority.revoke", effect=_revoke_changes)
async def revoke(request: Numbered, env: Env) -> Grant:
    return await env.db.write(store.revoke, request.id)


async def _path_changes(request: UsePath, env: Env) -> list[Change]:
    return path_changes(request.path, request.access, env)


@operation(
    "authority.use_path", effect=_path_changes, needs_db=False, watches=True, for_guests=True
)
async def use_path(request: UsePath, env: Env) -> None:
    """Return if the caller may go on to read or write this path in its own process."""


async def _command_changes(request: RunCommand, env: Env) -> list[Change]:
    return [Change(request.action)]


@operation("authority.run_command", effect=_command_changes, needs_db=False, watches=True)
async def run_command(request: RunCommand, env: Env) -> None:
    """Return if the caller may go on with a command that does its work in its own process."""


async def _outside_changes(request: RunOutside, env: Env) -> list[Change]:
    return [Change(request.command, runs_in=request.cwd)]


@operation("authority.run_outside", effect=_outside_changes)
async def run_outside(request: RunOutside, env: Env) -> processes.Finished:
    """Run a command with the owner's rights, for an agent that cannot leave its sandbox itself."""
    environ = env.child_env(
        env.caller.workspace, without(env.caller.variables, [DOOR, lineage.VARIABLE])
    )
    argv = ["bash", "-c", request.command]
    cwd = resolved(request.cwd)
    return await processes.run(argv, cwd=cwd, env=environ, timeout=OUTSIDE_TIMEOUT, is_agent=True)


def _rule(request: AddGrant, env: Env) -> Rule:
    rule = Rule.parse(request.rule, exact=request.exact)
    if rule.kind == "tool":
        env.parts.check_tool_rule(rule.value)
    return rule


async def _scope(request: AddGrant, env: Env) -> str:
    if len(list(filter(None, (request.workspace, request.repo, request.job, request.beat)))) > 1:
        raise EnsoError("A grant has one scope: a workspace, a repository, a job or a beat.")
    if request.repo:
        if not is_repository(resolved(request.repo)):
            raise EnsoError(f"{request.repo} is not the root of a Git repository.")
        return f"repository:{resolved(request.repo)}"
    if request.job:
        if request.job not in (path.name for path in env.home.jobs.glob("*/")):
            raise EnsoError(f"There is no job named {request.job[:80]}.", hint="See: enso job list")
        return f"job:{request.job}"
    if request.beat:
        ref = await env.db.read(store.beat_ref, request.beat)
        return f"beat:{ref}"
    if env.caller.agent and env.caller.get("REPOSITORY") and not request.workspace:
        return f"repository:{env.caller.get('REPOSITORY')}"
    return f"workspace:{env.home.workspace(request.workspace or env.caller.workspace).name}"
