"""The parts of a Git checkout that Git executes, and so must stay out of an agent's reach."""

import logging
import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from enso.core.folders import is_inside, resolved
from enso.core.git import git_environment
from enso.sandbox.policy import Access

# In a Git folder. The first two are protected even if they are missing.
_EXECUTED = ("hooks", "modules")
_READ_IF_THERE = ("config", "config.worktree", "commondir", "gitdir")
log = logging.getLogger(__name__)


def git_folders(checkout: Path) -> tuple[Path, Path] | None:
    """A checkout's own Git folder and the one that it shares, which in a main checkout are one."""
    dot_git = checkout / ".git"
    if os.path.exists(dot_git / "HEAD"):
        return resolved(dot_git), resolved(dot_git)
    with suppress(OSError, ValueError):
        own = resolved(checkout / dot_git.read_text().removeprefix("gitdir:").strip())
        if not (own / "commondir").exists():  # A submodule, whose settings name its checkout.
            is_its_own = checkout.name in (own / "config").read_text().partition("worktree =")[2]
            return (own, own) if is_its_own and "modules" in own.parts else None
        # Anyone can write a `.git` file, so the folder that it names must name this one in turn.
        if resolved(own / (own / "gitdir").read_text().strip()) == resolved(dot_git):
            shared = resolved(own / (own / "commondir").read_text().strip())
            return (own, shared) if shared == own.parent.parent else None
    return None


def paths_of(checkout: Path) -> dict[Path, Access]:
    """What lets an agent commit in a checkout, but leave nothing that Git would run.

    In a folder that is none, it may not make one, since CLIs run Git where they start.
    """
    paths: dict[Path, Access] = {checkout / ".git": "read"}
    folders = git_folders(checkout)
    if folders is None:
        return paths
    own, shared = folders
    paths |= {shared: "write", shared / "worktrees": "read", shared / "enso": "read", own: "write"}
    paths |= {shared / name: "read" for name in _EXECUTED}
    for folder in (own, shared):
        paths |= {folder / name: "read" for name in _READ_IF_THERE if (folder / name).exists()}
    return paths


def remove_redirection(checkout: Path) -> None:
    """Remove a `commondir` from a main Git folder, where it would make Git read other settings.

    Git never writes one there, and no mount can keep it from being made: Git stops at an empty one.
    """
    folders = git_folders(checkout)
    if folders and os.path.lexists(folders[1] / "commondir"):
        log.warning("%s had been pointed at other settings, which was undone", folders[1])
        with suppress(OSError):
            (folders[1] / "commondir").unlink()


def settings_of(folder: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """Git's settings as they hold in this folder, by their names. This blocks."""
    remove_redirection(folder)
    argv = ["git", "config", "--list", "-z"]
    try:
        done = subprocess.run(
            argv, cwd=folder, env=git_environment(environ), capture_output=True, timeout=10
        )
    except (OSError, subprocess.TimeoutExpired):
        return {}
    entries = (entry.partition("\n") for entry in os.fsdecode(done.stdout).split("\0"))
    return {name: value for name, _, value in entries}


def has_hooks_in_tree(checkout: Path, settings: Mapping[str, str]) -> bool:
    """Whether Git would run a hook that is kept among the files, where an agent can edit it."""
    folders = git_folders(checkout)
    if folders is None:
        return False
    usual = folders[1] / "hooks"
    hooks = checkout / os.path.expanduser(settings.get("core.hookspath") or usual)
    for path in [hooks, *hooks.glob("*")]:
        if is_inside(path, [checkout]) and not is_inside(path, [usual]):
            return True
    return False
