"""The life of a claim, from taking it to acceptance. Each function is one transaction.

Those that act under a claim first make sure, through `held`, that it still stands.
"""

from typing import Any

from attrs import evolve

from enso.config.projects import Stage
from enso.core import lineage
from enso.core.errors import EnsoError
from enso.core.text import count, duration
from enso.core.times import now
from enso.runs import store as runs
from enso.tasks import moves, rules, store
from enso.tasks.ledger import Ledger
from enso.tasks.model import CUT_SHORT, Block, Claim, Evidence, Task

MAX_SILENT_RUNS = 2


class Revoked(EnsoError):
    def __init__(self, ref: str) -> None:
        super().__init__(f"A person took {ref} away before the work was accepted.")


def take(ledger: Ledger, ref: str, stage: str) -> Task | None:
    """Claim the task, if it is still the one that its stage should work on next."""
    key = ledger.task(ref).project
    slots = rules.project_of(ledger.config, key).max_concurrency
    task = store.next_ready(ledger.db, key, stage, slots)
    if task is None or task.ref != ref:
        return None
    return _claim(ledger, task)


def borrow(ledger: Ledger, ref: str) -> Task:
    """Claim one task for a person's run of its checks."""
    task = ledger.task(ref)
    if task.claim or store.hooks(ledger.db, task.ref, "pending"):
        if task.claim:
            holder = task.claim.holder
        else:
            holder = "A lifecycle hook"
        raise EnsoError(f"{holder} is working on {task.ref}.", hint="Try again when it has ended.")
    return _claim(ledger, task)


def _claim(ledger: Ledger, task: Task) -> Task:
    ledger.record(task, "claimed")
    claim = Claim(lineage.myself(), ledger.who.name, ledger.who.run_id, now())
    return ledger.save(task, claim=claim)


def _is_ours(ledger: Ledger, task: Task) -> bool:
    ours = lineage.myself(), ledger.who.run_id
    return task.claim is not None and (task.claim.owner, task.claim.run_id) == ours


def held(ledger: Ledger, ref: str) -> Task:
    task = ledger.task(ref)
    if not (task.held and _is_ours(ledger, task)):
        raise Revoked(task.ref)
    return task


def change(ledger: Ledger, ref: str, event: tuple[str, str] | None, /, **changes: Any) -> Task:
    task = held(ledger, ref)
    if event:
        ledger.record(task, *event)
    return ledger.save(task, **changes)


def add_evidence(ledger: Ledger, ref: str, evidence: Evidence) -> Task:
    task = held(ledger, ref)
    summary = f"{evidence.name} {evidence.verdict}"
    id = ledger.record(task, "checked", summary, candidate=evidence.candidate)
    store.add_evidence(ledger.db, ref, evolve(evidence, id=id))
    return task


def end_turn(ledger: Ledger, ref: str, clean: bool, seconds: float) -> Task:
    """The agent has stopped. Only a clean stop makes its handoff count; a block always does."""
    task = held(ledger, ref)
    submission = task.submission
    stands = submission and (clean or submission.verb == "block")
    repairing = task.spent.repair_seconds + (seconds if task.spent.repairs else 0)
    return ledger.save(
        task,
        submission=evolve(submission, final=True) if submission and stands else None,
        spent=evolve(task.spent, repair_seconds=repairing),
    )


def _released(ledger: Ledger, ref: str) -> Task:
    return evolve(held(ledger, ref), claim=None)


def accept(ledger: Ledger, ref: str, stage: Stage, message: str, candidate: str | None) -> Task:
    task = _released(ledger, ref)
    project = ledger.project(task)
    if project.stage(stage.name) != stage:
        raise EnsoError(f"The rules of {stage.name} changed while {ref} was being judged by them.")
    return ledger.move(task, project.after(stage), message, candidate)


def send_back(ledger: Ledger, ref: str, stage: Stage, message: str) -> Task:
    task = _released(ledger, ref)
    used = task.spent.returns.get(stage.name, 0)
    target = ledger.project(task).return_target(stage)
    if target is None or used >= stage.max_returns:
        reason = (
            f"{stage.name} has used its {count(stage.max_returns, 'return')}, and objects again:"
        )
        return ledger.block(task, Block(stage.name, f"{reason}\n{message}"))
    spent = evolve(task.spent, returns=task.spent.returns | {stage.name: used + 1})
    return ledger.move(evolve(task, spent=spent), target, message)


def reject(ledger: Ledger, ref: str, stage: Stage, feedback: str) -> Task:
    """Spend a repair, keeping the claim; with none left, block."""
    task = evolve(held(ledger, ref), feedback=feedback, submission=None)
    spent = task.spent
    if spent.repairs >= stage.max_repairs or spent.repair_seconds >= stage.repair_timeout:
        used = f"{count(spent.repairs, 'repair')} in {duration(spent.repair_seconds)}"
        reason = f"The repair budget of {stage.name} is spent ({used}).\n{feedback}"
        return ledger.block(evolve(task, claim=None), Block(stage.name, reason))
    ledger.record(task, "rejected", feedback.partition("\n")[0])
    return ledger.save(task, spent=evolve(spent, repairs=spent.repairs + 1, silent_runs=0))


def halt(ledger: Ledger, ref: str, block: Block, after: list[str] | None = None) -> Task:
    task = _released(ledger, ref)
    if after:
        return moves.block(ledger, task, block.reason, after)
    return ledger.block(task, block)


def give_up(ledger: Ledger, ref: str, why: str, *, will_go_on: bool = False) -> Task:
    """End our claim, if nothing has ended it yet."""
    task = ledger.task(ref)
    if _is_ours(ledger, task):
        return _abandon(ledger, task, why, will_go_on)
    return task


def recover(ledger: Ledger) -> None:
    """End the claims of processes that have died."""
    for task in store.abandoned(ledger.db):
        _abandon(ledger, task, CUT_SHORT)


def _abandon(ledger: Ledger, task: Task, why: str, will_go_on: bool = False) -> Task:
    """End a claim that accepted nothing.

    A final submission stays, so the next run goes straight to the checks.
    """
    assert task.claim is not None
    ledger.announce_move(task)
    run_id = task.claim.run_id
    if run_id is None:
        return ledger.save(task, claim=None)
    if task.claim.revoked:  # A person stopped the run, which is no failure to tell them of.
        place = runs.alert_place(ledger.db, run_id)
        if place:
            runs.spare_alert(ledger.db, run_id, place)
        return ledger.save(task, claim=None)
    ledger.record(task, "released", why)
    project = ledger.config.projects.get(task.project)
    stage = project and project.stage(task.stage)
    is_excused = will_go_on or not stage or stage.kind != "agent"
    final = task.submission if task.submission and task.submission.final else None
    if is_excused or final:
        return ledger.save(task, claim=None, submission=final)
    spent = evolve(task.spent, silent_runs=task.spent.silent_runs + 1)
    task = ledger.save(task, claim=None, submission=None, spent=spent)
    if spent.silent_runs < MAX_SILENT_RUNS:
        return task
    reason = f"{spent.silent_runs} runs in a row ended without a handoff. The last: {why}"
    return ledger.block(task, Block(task.stage, reason))
