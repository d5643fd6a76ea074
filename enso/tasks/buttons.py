"""What the buttons of a task do. Each returns the words that take the buttons' place."""

from attrs import frozen

from enso.operations import ROUTINE, Change, Env, operation
from enso.tasks import moves, offers, store
from enso.tasks import operations as tasks
from enso.tasks.ledger import Ledger, transact
from enso.tasks.model import Task
from enso.tasks.moves import Move
from enso.tasks.rules import Who


@frozen
class SeenTask:
    """`seen` tells which state of the task the message showed."""

    ref: str
    seen: int


async def _approve_changes(request: SeenTask, env: Env) -> list[Change]:
    return await tasks.move_changes(Move(request.ref, "advance"), env)


@operation("tasks.approve", effect=_approve_changes)
async def approve_task(request: SeenTask, env: Env) -> str:
    task = await _move(request, Move(request.ref, "advance", "Approved with a button."), env)
    return f"Approved. {task.ref} is now in {task.stage}."


@operation("tasks.return", effect=ROUTINE)
async def return_task(request: SeenTask, env: Env) -> str:
    message = "Returned with a button. Any reason is in the task's notes."
    task = await _move(request, Move(request.ref, "return", message), env)
    return f"Returned. {task.ref} is now in {task.stage}."


@operation("tasks.retry", effect=ROUTINE)
async def retry_task(request: SeenTask, env: Env) -> str:
    was_blocked = (await env.db.read(store.find, request.ref)).block is not None

    def retry(ledger: Ledger) -> Task:
        offers.check_unchanged(ledger.db, request.ref, request.seen)
        return moves.retry(ledger, request.ref, "")

    task = await tasks.act(env, retry)
    if not was_blocked:
        return f"What failed for {task['ref']} is being tried again."
    return f"{task['ref']} is back in {task['stage']}."


async def _move(request: SeenTask, move: Move, env: Env) -> Task:
    """Move a task that is still as it was seen, once the checks of its stage have passed."""

    def move_unless_checked(ledger: Ledger) -> tuple[Task, bool]:
        offers.check_unchanged(ledger.db, request.ref, request.seen)
        task = moves.permitted(ledger, move)
        if moves.needs_checks(ledger, task, move):
            return task, True
        return moves.move(ledger, move), False

    who = Who.of(env.caller)
    task, needs_checks = await transact(env, who, move_unless_checked)
    if needs_checks:
        await tasks.move(move, env)
        return await transact(env, who, Ledger.task, task.ref)
    return task
