"""Where a repository keeps the untracked files that were found in a worktree after a crash."""

from contextlib import suppress
from pathlib import Path

from enso.core.errors import EnsoError
from enso.core.times import now
from enso.engine import Env
from enso.tasks.git import Git

FOLDER = "set-aside"


async def new_folder(git: Git, ref: str) -> Path:
    return await git.own_path(FOLDER) / f"{ref}-{now():%Y%m%d-%H%M%S}"


async def set_aside_folders(env: Env) -> list[Path]:
    """Those of this home's projects. A repository that cannot be reached has none."""
    folders: list[Path] = []
    for key, project in env.config.projects.items():
        if project.repo_path is None:
            continue
        with suppress(EnsoError, OSError):
            root = await Git(env, project.repo_path).own_path(FOLDER)
            folders += root.glob(f"{key}-*-????????-??????")
    return folders
