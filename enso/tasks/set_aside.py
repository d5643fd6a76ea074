"""Where a repository keeps the untracked files that were found in a worktree after a crash."""

from contextlib import suppress
from pathlib import Path

from enso.core.errors import EnsoError
from enso.core.times import now
from enso.operations import Env
from enso.tasks.git import Git


async def new_folder(git: Git, ref: str) -> Path:
    return await _root(git) / f"{ref}-{now():%Y%m%d-%H%M%S}"


async def set_aside_folders(env: Env) -> list[Path]:
    """Those of this home's projects. A repository that cannot be reached has none."""
    folders: list[Path] = []
    for key, project in env.config.projects.items():
        if not project.repo:
            continue
        with suppress(EnsoError, OSError):
            root = await _root(Git(env, Path(project.repo).expanduser()))
            folders += root.glob(f"{key}-*-????????-??????")
    return folders


async def _root(git: Git) -> Path:
    return await git.path("--git-common-dir") / "enso" / "set-aside"
