"""Judging a candidate: what must hold before a task moves forward."""

from fnmatch import fnmatchcase
from typing import Literal

import trio
from attrs import frozen

from enso.config.projects import Check
from enso.core.git import shown
from enso.core.times import now
from enso.engine import Env
from enso.providers.confining import project_settings
from enso.tasks import claims, cleanup
from enso.tasks.git import Git, WorkingTree, some
from enso.tasks.held_claim import HeldClaim
from enso.tasks.model import Evidence, Task, Worktree, changed_path


@frozen
class Verdict:
    """`candidate` is the commit that was judged, when the stage has a worktree."""

    result: Literal["passed", "failed", "unapproved"]
    candidate: str | None = None
    reason: str = ""


def is_protected(path: str, globs: list[str]) -> bool:
    """A glob matches a path or a directory above it; one without a slash does so at any depth."""
    for glob in (each.removeprefix("./").removesuffix("/") for each in globs):
        anywhere = "/" not in glob or glob.startswith("**/")
        glob = glob.removeprefix("**/").removeprefix("/")
        starts = ("", "*/") if anywhere else ("",)
        if any(fnmatchcase(path, start + glob + end) for start in starts for end in ("", "/*")):
            return True
    return False


async def unapproved(env: Env, task: Task, checks: list[Check], commit: str) -> list[str]:
    """List the changes to protected paths that nobody has approved.

    Approval is of their content, so it outlives a clean rebase.
    """
    globs = [glob for check in checks for glob in check.protect]
    project = env.config.projects.get(task.project)
    if project and env.config.has_sandbox(
        project.workspace
    ):  # A commit can hold what no file does.
        globs += (f"/{name}" for name in project_settings(env.config))
    tree = task.worktree
    if not globs or tree is None:
        return []
    changes = await Git(env, tree.repo).changes(tree.base, commit)
    protected = [shown(change) for change in changes if is_protected(changed_path(change), globs)]
    return [change for change in protected if change not in task.approved]


def uncommitted(status: WorkingTree, tree: Worktree) -> str:
    """Say why the worktree has no commit that can be judged. The answer is empty if it has one."""
    if status.branch != tree.branch:
        return f"{tree.path} is not on its branch, {tree.branch}."
    if status.dirty:
        return f"{tree.path} has uncommitted changes: {some(status.dirty)}."
    return ""


async def judge(held: HeldClaim) -> Verdict:
    """Run the stage's checks on the task's committed work, and record their evidence.

    Cancelling ends the running check and removes the untracked files that the checks made.
    """
    checks = held.project.checks_for(held.stage)
    tree = held.task.worktree
    if not held.in_worktree or tree is None:
        return await _run(held, checks, None)
    git = Git(held.env, tree.path)
    before = await git.status()
    problem = uncommitted(before, tree)
    if problem:
        return Verdict("failed", None, problem)
    changes = await unapproved(held.env, held.task, checks, before.commit)
    if changes:
        paths = some([changed_path(change) for change in changes])
        reason = f"Commit {before.commit[:12]} changes protected files: {paths}."
        return Verdict("unapproved", before.commit, reason)
    if not checks:
        return Verdict("passed", before.commit)
    async with cleanup.cleared(git):
        verdict = await _run(held, checks, before.commit)
    after = await git.status()
    if after.changed or (after.commit, after.branch) != (before.commit, before.branch):
        what = some(after.changed) or "the commit"
        spoiled = (
            f"The candidate changed while it was being checked ({what}), so nothing is proved."
        )
        return Verdict("failed", before.commit, f"{verdict.reason}\n\n{spoiled}".strip())
    return verdict


async def _run(held: HeldClaim, checks: list[Check], candidate: str | None) -> Verdict:
    """Run every check, even after a failure, so that one repair can answer them all."""
    failures = []
    for check in checks:
        at = now()
        began = trio.current_time()
        ran = await held.shell(check.command, check.timeout)
        ms = round((trio.current_time() - began) * 1000)
        about = held.stage.name, check.name, check.command, candidate
        await held.step(
            claims.add_evidence, Evidence(at, *about, ran.ok, ran.verdict, ms, ran.output)
        )
        if not ran.ok:
            failures.append(ran.report(f"The check {check.name} (`{check.command}`)"))
    return Verdict("failed" if failures else "passed", candidate, "\n\n".join(failures))
