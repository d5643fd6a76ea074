"""Integration: rebase, check again, fast-forward. One task at a time in each repository.

Git and SQLite cannot commit together. So the checked commit is recorded as the task's `landing`
before the base moves, and a run that finds it already on the base only has to say so.
"""

import trio

from enso.core.errors import EnsoError
from enso.core.git import shown
from enso.core.locks import locked
from enso.engine import Env
from enso.tasks.checkout import fast_forward, undo_interrupted
from enso.tasks.checks import Verdict, judge, uncommitted
from enso.tasks.git import Git, some
from enso.tasks.held_claim import HeldClaim
from enso.tasks.model import Worktree

MAX_ROUNDS = 3


async def land(held: HeldClaim, tree: Worktree) -> Verdict:
    """Rebase the task's branch, check it again and, if it passes, fast-forward the base.

    The rebase and the fast-forward cannot be cancelled, so neither is left half done.
    """
    repo = Git(held.env, tree.repo)
    async with repo.exclusive("landing"):
        with trio.CancelScope(shield=True):
            await undo_interrupted(repo)
        commit = held.task.landing
        if commit:
            if await repo.tip(tree.branch) == commit and await repo.contains(tree.base, commit):
                return Verdict("passed", commit)
            await held.change(landing=None)
        for _ in range(MAX_ROUNDS):
            base = await repo.tip(tree.base)
            if base is None:
                raise EnsoError(f"{tree.repo} no longer has the branch {tree.base}.")
            with trio.CancelScope(shield=True):  # Whoever stops us may go and work in there.
                await _rebase(Git(held.env, tree.path), tree, base)
            verdict = await judge(held)
            if verdict.result != "passed" or verdict.candidate is None:
                return verdict
            if await repo.tip(tree.base) == base:  # Or a person has committed meanwhile.
                await _fast_forward(held, repo, tree, base, verdict.candidate)
                return verdict
    raise EnsoError(f"{tree.base} moved during the checks {MAX_ROUNDS} times in a row.")


async def clean_up_after_kill(env: Env, tree: Worktree) -> None:
    """Put the base's checkout back if a dead process left it half merged.

    This does not wait for a landing that is under way, since each begins by doing the same.
    """
    repo = Git(env, tree.repo)
    with locked(await repo.own_path("landing")) as ours:
        if ours:
            await undo_interrupted(repo)


async def _rebase(git: Git, tree: Worktree, base: str) -> None:
    # The mark tells a rebase that Enso died in from one that a person is in the middle of.
    mark = await git.path("--git-path", "enso-rebasing")
    if mark.exists():
        await _undo(git, tree)
        mark.unlink()
    problem = uncommitted(await git.status(), tree)
    if problem:
        raise EnsoError(problem)
    mark.touch()
    done = await git.attempt("-c", "rebase.updateRefs=false", "rebase", "--no-autosquash", base)
    conflicts = [] if done.ok else await git.listing("diff", "--name-only", "--diff-filter=U")
    if not done.ok:
        await _undo(git, tree)
    mark.unlink()
    if conflicts:
        raise EnsoError(
            f"Rebasing {tree.branch} on {tree.base} met a conflict in {some(conflicts)}.",
            hint=f"Nothing was changed. Resolve it with `git rebase {tree.base}` in {tree.path}.",
        )
    if not done.ok:
        raise EnsoError(f"Rebasing {tree.branch} failed: {done.stderr.strip()[-2000:]}")


async def _undo(git: Git, tree: Worktree) -> None:
    """Abandon a rebase. Nothing is lost: the tree was clean, and the branch moves last."""
    if (await git.path("--git-path", "rebase-merge")).exists() or not await git.branch():
        (await git.path("--git-path", "index.lock")).unlink(missing_ok=True)
        await git.attempt("rebase", "--quit")
        await git.run("checkout", "--force", tree.branch, "--")


async def _fast_forward(held: HeldClaim, repo: Git, tree: Worktree, base: str, commit: str) -> None:
    checkout = await repo.checkout_of(tree.base) if commit != base else None
    # A stray untracked file is no reason to wait: the merge refuses if one is in its way.
    if checkout and (changed := (await Git(held.env, checkout).status()).changed):
        raise EnsoError(
            f"{shown(str(checkout))}, where {tree.base} is checked out, has uncommitted changes: "
            f"{some(changed)}.",
            hint="Enso does not touch a dirty checkout. Commit or stash them.",
        )
    await held.change(
        ("landing", f"{commit[:12]} on {tree.base}, from {base[:12]}"), landing=commit
    )
    with trio.CancelScope(shield=True):  # A stop must not leave a person's checkout half updated.
        if checkout:
            await fast_forward(Git(held.env, checkout), tree.base, base, commit)
        else:
            why = f"enso: land {held.task.ref}"
            await repo.run("update-ref", "-m", why, f"refs/heads/{tree.base}", commit, base)
