"""What follows a move: lifecycle hooks, then sweeping a closed task's worktree."""

from pathlib import Path

import trio
from attrs import evolve, frozen

from enso.core.errors import EnsoError
from enso.core.locks import locked, waiting_for
from enso.engine import Env
from enso.tasks import store
from enso.tasks.git import Git, some
from enso.tasks.held_claim import CommandResult, shell
from enso.tasks.ledger import Ledger, transact
from enso.tasks.model import Hook, Task, Worktree
from enso.tasks.rules import ENSO
from enso.tasks.sites import site_of

TRIES = 3
RETRY_PAUSE = 0.5
HOOK_TIMEOUT = 600


@frozen
class SweepResult:
    """`reason` says why a worktree was not `removed`."""

    ref: str
    path: Path
    removed: bool
    reason: str = ""


async def run_owed(env: Env, ref: str) -> None:
    """Run a task's pending hooks and sweep its worktree, waiting for any process that is at it.

    Cancelling ends the running hook, which stays pending and is run again later.
    """
    if ref in await env.db.read(store.owing_hooks_or_sweep):
        async with waiting_for(_lock(env, ref)):
            await _run_owed(env, ref, again=False)


async def run_all_owed(env: Env) -> None:
    for ref in await env.db.read(store.owing_hooks_or_sweep):
        await _run_owed_if_free(env, ref, again=False)


async def sweep(env: Env, project: str | None) -> list[SweepResult]:
    """Look again at every worktree, also those that were kept before."""
    results = []
    for task in await env.db.read(store.with_worktrees):
        if project in (None, task.project):
            free = await _run_owed_if_free(env, task.ref, again=True)
            task = await env.db.read(store.find, task.ref)
            assert task.worktree is not None
            removed = task.live_worktree is None
            reason = task.worktree.kept
            if not removed and (not task.closed or task.claim or not free):
                if task.closed:
                    reason = "it is in use"
                else:
                    reason = f"the task is still open ({task.stage})"
            results.append(SweepResult(task.ref, task.worktree.path, removed, reason))
    return results


def _lock(env: Env, ref: str) -> Path:
    return env.home.runtime / "tasks" / f"{ref}.lock"


async def _run_owed_if_free(env: Env, ref: str, *, again: bool) -> bool:
    with locked(_lock(env, ref)) as ours:
        if ours:
            await _run_owed(env, ref, again=again)
        return ours


async def _run_owed(env: Env, ref: str, *, again: bool) -> None:
    await _deliver(env, ref)
    task = await env.db.read(store.find, ref)
    if task.closed and not task.claim and (tree := task.live_worktree) and (again or not tree.kept):
        try:
            kept = await _remove(env, task, tree)
        except (EnsoError, OSError) as error:
            kept = str(error)
        await transact(env, ENSO, _record_sweep, ref, kept)


async def _deliver(env: Env, ref: str) -> None:
    """Run the pending hooks in order.

    Each is recorded afterwards, so a crash may repeat a hook but never skips one.
    """
    while pending := await env.db.read(store.hooks, ref, "pending"):
        hook = pending[0]
        task = await env.db.read(store.find, ref)
        if task.claim:  # A run that was told to stop has not stopped yet.
            return
        await trio.sleep(RETRY_PAUSE * hook.tries)
        await transact(env, ENSO, _record_try, ref, hook, await _run_hook(env, task, hook))


async def _run_hook(env: Env, task: Task, hook: Hook) -> CommandResult:
    project = env.config.projects.get(task.project)
    tree = task.live_worktree
    workspace = project.workspace if project else "default"
    if tree and tree.path.is_dir():
        cwd = tree.path
    else:
        cwd = env.home.workspaces / workspace
    variables = {
        "ENSO_TASK": task.ref,
        "ENSO_TASK_DIR": str(cwd),
        "ENSO_EVENT_ID": str(hook.event_id),
        "ENSO_FROM_STAGE": hook.from_stage,
        "ENSO_TO_STAGE": hook.to_stage,
    }
    async with env.script_slot():
        site = evolve(site_of(env, project, cwd, variables), has_network=True)
        try:
            return await shell(env, site, hook.command, HOOK_TIMEOUT)
        except EnsoError as error:
            return CommandResult(False, "could not start", str(error))


def _record_try(ledger: Ledger, ref: str, hook: Hook, ran: CommandResult) -> None:
    task = ledger.task(ref)
    hook = evolve(hook, tries=hook.tries + 1, output=ran.output)
    ledger.record(task, "hook", f"{hook.name} {ran.verdict} (try {hook.tries} of {TRIES})")
    if ran.ok or hook.tries >= TRIES:
        hook = evolve(hook, state="delivered" if ran.ok else "failed")
        ledger.announce_move(task)  # It may be claimable now.
    if hook.state == "failed":
        advice = f"To try it again: `enso workflow retry {ref}`"
        ledger.tell(task, "needs your attention.", ran.report(f"The hook {hook.name}"), advice)
        ledger.save(task, attention=True)
    store.update_hook(ledger.db, hook)


async def _remove(env: Env, task: Task, tree: Worktree) -> str:
    """Remove the worktree and its branch, or say why they are kept."""
    repo = Git(env, tree.repo)
    kept = await _reason_to_keep(repo, task, tree)
    if kept:
        return kept
    if tree.path.exists() and await transact(env, ENSO, _owe_teardown, task):
        await _deliver(env, task.ref)
        kept = await _reason_to_keep(repo, task, tree)
        if kept:
            return kept
    async with repo.exclusive("worktrees"):
        if tree.path.exists():
            await repo.run("worktree", "remove", tree.path)
        else:
            await repo.attempt("worktree", "remove", tree.path)  # Only its registration is left.
        if await repo.tip(tree.branch):
            await repo.run("branch", "--delete", "--force", tree.branch)
    return ""


async def _reason_to_keep(repo: Git, task: Task, tree: Worktree) -> str:
    failed = await repo.env.db.read(store.hooks, task.ref, "failed")
    if failed:
        return f"the hook {failed[0].name} failed"
    commits = {await repo.tip(tree.branch)}
    if tree.path.exists():
        status = await Git(repo.env, tree.path).status()
        if status.dirty:
            return f"it is dirty, with uncommitted or untracked files: {some(status.dirty)}"
        commits.add(status.commit)
    for commit in filter(None, commits):
        if not await repo.contains(tree.base, commit):
            return f"it is unmerged: {tree.base} does not have commit {commit[:12]}"
    return ""


def _owe_teardown(ledger: Ledger, task: Task) -> bool:
    project = ledger.config.projects.get(task.project)
    if project:
        command = project.hooks.get("teardown", "").strip()
    else:
        command = ""
    if command:
        (closing,) = store.timeline(ledger.db, task.ref, limit=1, kind="moved")
        store.add_hook(ledger.db, task.ref, closing.id, "teardown", command)
    return bool(command)


def _record_sweep(ledger: Ledger, ref: str, kept: str) -> None:
    task = ledger.task(ref)
    tree = task.worktree
    assert tree is not None
    if not kept:
        ledger.record(task, "swept", f"Removed {tree.path} and {tree.branch}.")
    elif kept != tree.kept:
        ledger.record(task, "kept", f"Kept {tree.path}, because {kept}.")
    ledger.save(task, worktree=evolve(tree, kept=kept, state=tree.state if kept else "removed"))
