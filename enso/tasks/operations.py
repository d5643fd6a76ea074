"""Filing, reading and moving tasks."""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

import apsw
from attrs import asdict, frozen

from enso.config.model import Config
from enso.config.projects import BACKLOG, BLOCKED, BUILT_IN, CANCELLED, DONE
from enso.core.errors import EnsoError
from enso.operations import ROUTINE, Change, Env, operation
from enso.tasks import claims, hooks, moves, rules, store, worktrees
from enso.tasks.board import recover
from enso.tasks.checks import Verdict, judge
from enso.tasks.held_claim import HeldClaim
from enso.tasks.ledger import Ledger, transact
from enso.tasks.model import Task, parse_key
from enso.tasks.moves import Add, Edit, Move
from enso.tasks.rules import Who

P = ParamSpec("P")
View = dict[str, Any]


@frozen
class ListTasks:
    project: str | None = None
    stage: str | None = None
    all: bool = False
    attention: bool = False


@frozen
class One:
    ref: str


@frozen
class Note:
    ref: str
    text: str
    attention: bool = False


@frozen
class AddLink:
    ref: str
    kind: str
    value: str


@frozen
class Sweep:
    project: str | None = None


async def act(
    env: Env, fn: Callable[Concatenate[Ledger, P], Task], *args: P.args, **kwargs: P.kwargs
) -> View:
    """Change a task as the caller, and describe it as it then is."""
    who = Who.of(env.caller)
    await recover(env)
    task = await transact(env, who, fn, *args, **kwargs)
    if who.is_person and not env.parts.board.is_running:  # No service is there to run the hooks.
        await hooks.run_all_owed(env)
    return await show(One(task.ref), env)


@operation("tasks.add", effect=ROUTINE)
async def add(request: Add, env: Env) -> View:
    origin = env.caller.origin
    task = await act(env, moves.add, request, origin.place if origin else None)
    return task | {"warnings": env.unattended}


@operation("tasks.edit", effect=ROUTINE)
async def edit(request: Edit, env: Env) -> View:
    return await act(env, moves.edit, request)


@operation("tasks.note", effect=ROUTINE)
async def note(request: Note, env: Env) -> View:
    return await act(env, moves.note, request.ref, request.text, request.attention)


@operation("tasks.link", effect=ROUTINE)
async def link(request: AddLink, env: Env) -> View:
    return await act(env, moves.link, request.ref, request.kind, request.value)


async def move_changes(request: Move, env: Env) -> list[Change]:
    """A human stage is there for a person to pass, and what follows it may publish."""
    task = await env.db.read(store.find, request.ref)
    project = rules.project_of(env.config, task.project)
    rules.check_move(task, project, Who.of(env.caller), request.verb, request.force)
    stage = project.stage(task.stage)
    if request.verb != "advance" or stage is None or not stage.human:
        return []
    lines = [
        f"Pass {task.ref} ({task.title}) through its human stage {stage.name}, "
        f"into {project.after(stage)}.",
        request.message,
    ]
    return [Change("\n".join(lines))]


@operation("tasks.move", effect=move_changes)
async def move(request: Move, env: Env) -> View:
    def look(ledger: Ledger) -> tuple[Task, bool]:
        task = moves.permitted(ledger, request)
        return task, moves.needs_checks(ledger, task, request)

    await recover(env)
    task, needs_checks = await transact(env, Who.of(env.caller), look)
    if request.commit:
        await worktrees.commit(env, task, request.message)
    if not needs_checks:
        return await act(env, moves.move, request)
    verdict = await check_now(env, task, request.message.strip())
    if verdict.result != "passed":
        if verdict.result == "unapproved":
            way = "workflow approve-rules"
        else:
            way = "task block|drop"
        raise EnsoError(
            f"Cannot advance {task.ref}: {verdict.reason}",
            hint=f"Settle that and advance again. Possible instead: enso {way} {task.ref}",
        )
    return await act(env, Ledger.task, task.ref)


async def check_now(env: Env, task: Task, handoff: str | None = None) -> Verdict:
    """Run a task's checks for a person. Given a handoff, accept the stage if they pass."""
    project = rules.project_of(env.config, task.project)
    stage = project.stage(task.working_stage)
    if stage is None or not project.checks_for(stage):
        raise EnsoError(
            f"{task.ref} is in {stage.name if stage else task.stage}, which has no checks.",
            hint=f"See its earlier evidence: enso workflow show {task.ref}",
        )
    held = HeldClaim(env, Who.of(env.caller), task, project, stage, {})
    await held.step(claims.borrow)
    async with held.releasing():
        if held.task.stage != task.stage:
            raise EnsoError(f"{task.ref} has just moved to {held.task.stage}.")
        if held.in_worktree:
            await worktrees.prepare(held)
        verdict = await judge(held)
        if handoff and verdict.result == "passed":
            await held.step(claims.accept, stage, handoff, verdict.candidate)
    return verdict


@operation("tasks.show", effect=ROUTINE, watches=True)
async def show(request: One, env: Env) -> View:
    return await env.db.read(_describe, request.ref, env.config, Who.of(env.caller))


def _describe(db: apsw.Connection, ref: str, config: Config, who: Who) -> View:
    task = store.find(db, ref)
    project = config.projects.get(task.project)
    return asdict(task, recurse=False) | {
        "moves": rules.possible(task, project, who) if project else [],
        "timeline": store.timeline(db, task.ref)[::-1],
    }


@operation("tasks.list", effect=ROUTINE, watches=True)
async def list_tasks(request: ListTasks, env: Env) -> list[Task]:
    """List tasks as a board shows them: by project, by stage, and then as they will be claimed."""
    config = env.config
    key = _known_project(config, request.project)
    stage = request.stage and request.stage.lower()
    columns = {
        name: [BACKLOG, *project.stage_names, BLOCKED, DONE, CANCELLED]
        for name, project in config.projects.items()
    }
    tasks = await env.db.read(
        store.list_tasks, key, stage, closed=request.all, attention=request.attention
    )
    known = dict.fromkeys([*(name for names in columns.values() for name in names), *BUILT_IN])
    if stage and not tasks and stage not in known:
        raise EnsoError(f"There is no stage {stage[:80]}.", hint=f"There are: {', '.join(known)}")

    def place(task: Task) -> tuple[str, int, str]:
        names = columns.get(task.project, [])
        return task.project, names.index(task.stage) if task.stage in names else -1, task.stage

    return sorted(tasks, key=place)


@operation("tasks.sweep", effect=ROUTINE)
async def sweep(request: Sweep, env: Env) -> dict[str, list[hooks.SweepResult]]:
    await recover(env)
    swept = await hooks.sweep(env, _known_project(env.config, request.project))
    return {
        "removed": [each for each in swept if each.removed],
        "kept": [each for each in swept if not each.removed],
    }


def _known_project(config: Config, text: str | None) -> str | None:
    if text is None:
        return None
    key = parse_key(text)
    rules.project_of(config, key)
    return key
