"""Making a task's worktree. Every step can be interrupted and taken again."""

import os
import re
import shutil
from pathlib import Path

import trio
from attrs import evolve

from enso.config.projects import Project
from enso.core import disk
from enso.core.errors import EnsoError
from enso.core.folders import resolved
from enso.core.git import shown
from enso.engine import Env
from enso.tasks import cleanup
from enso.tasks.git import Git
from enso.tasks.held_claim import HeldClaim
from enso.tasks.model import Task, Worktree

SETUP_TIMEOUT = 1800


async def repository(env: Env, path: str) -> Git:
    """Git at the top of the repository that `path` names."""
    git = Git(env, resolved(os.path.expanduser(path)))
    found = await git.attempt("rev-parse", "--show-toplevel") if git.cwd.is_dir() else None
    if found is None or found.stdout.strip() != str(git.cwd):
        if found:
            said = found.stderr.strip()
        else:
            said = "There is no such directory."
        if found and found.ok:
            top = f"Its repository starts at {shown(found.stdout).strip()}."
        else:
            top = f"{said} {disk.macos_advice(git.cwd, said)}".strip()
        raise EnsoError(f"{git.cwd} is not the top of a Git repository.", hint=top)
    return git


async def base_of(git: Git, base: str | None) -> str:
    """The branch that tasks start from and land on: the one named, else the one checked out."""
    base = base or await git.branch()
    if base is None or not await git.tip(base):
        raise EnsoError(
            f"{git.cwd} has no commit on {f'the branch {base}' if base else 'a current branch'}.",
            hint="Make a first commit, or set the project's base to a branch that exists.",
        )
    return base


async def prepare(held: HeldClaim) -> Worktree:
    tree = held.task.live_worktree or await _plan(held)
    if tree.state == "planned" or not tree.path.exists():
        await _add(held, tree)
        await held.change(worktree=(tree := evolve(tree, state="added")))
    if tree.state == "added":
        await trio.to_thread.run_sync(_copy, held.project, tree)
        if (
            held.project.setup
            and not (ran := await held.shell(held.project.setup, SETUP_TIMEOUT, is_setup=True)).ok
        ):
            raise EnsoError(ran.report(f"The worktree's setup (`{held.project.setup}`)"))
        await held.change(worktree=(tree := evolve(tree, state="ready")))
    if not (tree.path / ".git").is_file():  # Git would find the main checkout above it instead.
        raise EnsoError(f"{tree.path} is no longer a Git worktree.", hint="Move it out of the way.")
    await cleanup.set_aside(held, tree)
    return tree


async def _plan(held: HeldClaim) -> Worktree:
    project = held.project
    ref = held.task.ref
    git = await repository(held.env, project.repo or "")
    path = resolved(git.cwd / os.path.expanduser(project.worktree_root)) / ref
    tree = Worktree(git.cwd, path, f"enso/{ref}", await base_of(git, project.base))
    if path.is_relative_to(held.env.home.root.resolve()):
        raise EnsoError(f"{path} is inside Enso's home.", hint="Set another worktree_root.")
    if path.exists() or await git.tip(tree.branch):
        raise EnsoError(
            f"{path} or the branch {tree.branch} exists already, and this task did not make it.",
            hint="Rename or remove it.",
        )
    await held.change(("worktree", f"{path} on {tree.branch}, from {tree.base}"), worktree=tree)
    return tree


async def _add(held: HeldClaim, tree: Worktree) -> None:
    git = await repository(held.env, str(tree.repo))
    async with git.exclusive("worktrees"):
        await _exclude(git, tree, held.project.copy)
        if tree.path.exists():  # Half made, and nobody has worked in it yet.
            await trio.to_thread.run_sync(shutil.rmtree, tree.path)
        if not await git.tip(tree.branch):
            await git.run("branch", "--no-track", tree.branch, f"refs/heads/{tree.base}")
        # Twice, to take over the registration of a directory that is gone, even a locked one.
        await git.run("worktree", "add", "--force", "--force", tree.path, tree.branch)


async def _exclude(git: Git, tree: Worktree, copied: list[str]) -> None:
    """Hide the root from the main checkout, and copied secrets from `git add`."""
    paths = [Path(each).as_posix() for each in copied]
    if (root := tree.path.parent).is_relative_to(tree.repo):
        paths.append(f"{root.relative_to(tree.repo)}/")
    patterns = ["/" + re.sub(r"([*?\[\\ ])", r"\\\1", path) for path in paths]
    file = await git.path("--git-path", "info/exclude")
    present = file.read_bytes() if file.exists() else b""
    new = [line for line in map(str.encode, patterns) if line not in present.splitlines()]
    if new:
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as out:
            out.write(b"\n".join([b"", *new, b""]))


def _copy(project: Project, tree: Worktree) -> None:
    for name in project.copy:
        source = tree.repo / name
        target = tree.path / name
        if source.is_dir() and not tree.path.is_relative_to(source):
            shutil.copytree(source, target, dirs_exist_ok=True, ignore_dangling_symlinks=True)
        elif source.is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target)


async def commit(env: Env, task: Task, message: str) -> None:
    """Commit all that has changed, for an agent that would have to ask before it ran Git."""
    tree = task.live_worktree
    if tree is None or not (tree.path / ".git").is_file():
        return
    git = Git(env, tree.path)
    if (await git.status()).dirty:
        await git.run("add", "--all")
        await git.run(
            "commit", "--file=-", stdin=f"{task.title}\n\n{message}\n\nTask: {task.ref}\n"
        )
