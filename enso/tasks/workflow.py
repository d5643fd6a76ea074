"""Setting a workflow up, and a person's say in how a task is judged."""

from typing import Any, Literal

import apsw
from attrs import frozen

from enso.config.model import Config
from enso.config.projects import BUILT_IN
from enso.core.errors import EnsoError
from enso.operations import ROUTINE, Env, needs_consent, operation
from enso.tasks import moves, presets, projects, store, worktrees
from enso.tasks.board import recover
from enso.tasks.checks import unapproved
from enso.tasks.git import Git
from enso.tasks.ledger import Ledger, transact
from enso.tasks.model import parse_key
from enso.tasks.operations import One, View, act, check_now
from enso.tasks.rules import Who, project_of, require_person


@frozen
class Init:
    key: str
    preset: Literal["basic", "dev"]
    lint: str | None = None
    test: str | None = None
    base: str | None = None


@frozen
class Decision:
    ref: str
    message: str = ""


@operation(
    "tasks.workflow.init",
    effect=needs_consent("Change a project's stages and the checks that Enso runs"),
)
async def init(request: Init, env: Env) -> View:
    who = Who.of(env.caller)
    before = env.config
    key = parse_key(request.key)
    require_person(who, "change a workflow")
    project = project_of(before, key)
    commands = {name: c for name, c in (("lint", request.lint), ("test", request.test)) if c}
    settings: dict[str, Any] = {"stages": _stages(request.preset, commands)}
    if project.repo and (request.preset == "dev" or request.base):
        git = await worktrees.repository(env, project.repo)
        settings["base"] = await worktrees.base_of(git, request.base or project.base)
    elif request.preset == "dev" or request.base:
        raise EnsoError(
            f"{key} has no repository to branch from and land in.",
            hint=f"Give it one: enso config set projects.{key}.repo PATH",
        )
    await recover(env)
    busy = [task.ref for task in await env.db.read(store.claimed) if task.project == key]
    if busy:
        raise EnsoError(f"A run is working on {busy[0]}.", hint="Wait for it, or block the task.")
    after = await env.source.edit(lambda document: document["projects"][key].update(settings))
    projects.retire_jobs(env, before, after, key)
    await transact(env, who, _block_stranded, key)
    return await projects.serve(env, after, key)


def _stages(preset: str, commands: dict[str, str]) -> list[Any]:
    if preset == "dev":
        return presets.dev(commands)
    checks = [{"name": name, "command": command} for name, command in commands.items()]
    return [{"name": "work", "checks": checks} if checks else "work"]


def _block_stranded(ledger: Ledger, key: str) -> None:
    names = [*project_of(ledger.config, key).stage_names, *BUILT_IN]
    for task in store.list_tasks(ledger.db, key):
        if task.stage not in names:
            reason = (
                f"The new workflow has no stage {task.stage}. Resuming starts it at {names[0]}."
            )
            moves.block(ledger, task, reason, [])


@operation("tasks.workflow.show", effect=ROUTINE, watches=True)
async def show(request: One, env: Env) -> View:
    return await env.db.read(_describe, request.ref, env.config)


def _describe(db: apsw.Connection, ref: str, config: Config) -> View:
    task = store.find(db, ref)
    return {
        "ref": task.ref,
        "stage": task.stage,
        "stages": project_of(config, task.project).stages,
        "block": task.block,
        "submission": task.submission,
        "spent": task.spent,
        "worktree": task.worktree,
        "checks": store.evidence(db, task.ref)[::-1],
        "hooks": store.hooks(db, task.ref),
    }


@operation("tasks.workflow.verify", effect=ROUTINE)
async def verify(request: One, env: Env) -> View:
    """Run the checks and keep their evidence. The task stays where it is."""
    require_person(Who.of(env.caller), "verify a task outside its run")
    await recover(env)
    task = await env.db.read(store.find, request.ref)
    earlier = {each.id for each in await env.db.read(store.evidence, task.ref)}
    verdict = await check_now(env, task)
    checks = [e for e in await env.db.read(store.evidence, task.ref) if e.id not in earlier]
    found = {"ref": task.ref, "candidate": verdict.candidate, "checks": checks[::-1]}
    passed = verdict.result == "passed"
    return {"ok": passed} | found | ({} if passed else {"error": verdict.reason})


@operation("tasks.workflow.retry", effect=ROUTINE)
async def retry(request: Decision, env: Env) -> View:
    return await act(env, moves.retry, request.ref, request.message)


@operation(
    "tasks.workflow.approve_rules",
    effect=needs_consent("Approve a task's change to the files that define its checks"),
)
async def approve_rules(request: Decision, env: Env) -> View:
    require_person(Who.of(env.caller), "approve a change to the checks")
    task = await env.db.read(store.find, request.ref)
    project = project_of(env.config, task.project)
    tree = task.live_worktree
    commit = tree and await Git(env, tree.repo).tip(tree.branch)
    checks = [check for stage in project.stages for check in stage.checks]
    if not commit or not (changes := await unapproved(env, task, checks, commit)):
        raise EnsoError(
            f"{task.ref} changes no protected file that is not approved already.",
            hint=f"If it is blocked: enso task resume {task.ref}",
        )
    return await act(env, moves.approve, task.ref, changes, commit, request.message)
