"""The untracked files that checks leave, which would pass for uncommitted work."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from enso.core.text import count
from enso.tasks.git import Git, some
from enso.tasks.held_claim import HeldClaim
from enso.tasks.model import Worktree
from enso.tasks.set_aside import new_folder

_MARK = ("--git-path", "enso-checking")


@asynccontextmanager
async def cleared(git: Git) -> AsyncIterator[None]:
    """Remove the untracked files that the block leaves, also if it is cancelled.

    The tree must be clean at the start, so that whatever is untracked at the end is the checks'
    own.
    """
    mark = await git.path(*_MARK)
    mark.touch()
    try:
        yield
    finally:
        with trio.CancelScope(shield=True):
            await git.run("clean", "--force", "-d")
            mark.unlink(missing_ok=True)


async def set_aside(held: HeldClaim, tree: Worktree) -> None:
    """Tidy up if Enso died during a check. A person may have been here since, so delete nothing."""
    git = Git(held.env, tree.path)
    if not (mark := await git.path(*_MARK)).exists():
        return
    names = (await git.status()).untracked
    if names:
        folder = await new_folder(git, held.task.ref)
        note = f"Found {some(names)} after a crash; moved to {folder}."
        days = held.env.config.retention.days
        if days is not None:
            note += f" That folder expires after {count(days, 'day')}."
        await held.change(("tidied", note))
        await trio.to_thread.run_sync(_move, names, tree.path, folder)
    mark.unlink()


def _move(names: list[str], source: Path, target: Path) -> None:
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source / name, target / name)
