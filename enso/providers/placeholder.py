"""The empty `.git` that Codex's sandbox puts in a workspace on Linux.

The sandbox mounts over it, so that a command cannot make a repository there, and leaves it behind
if the command is cut short. Codex and Claude Code take it for the top of a repository, and look no
higher for instructions or skills. Their modules make up for that, and this one clears it away, so
that a CLI which a person starts in the workspace finds them too.
"""

import os
from contextlib import suppress
from pathlib import Path

import psutil
import trio

from enso.core import lineage
from enso.providers.launch import Launch

_NAMES_A_WORKSPACE = ("ENSO_HOME", "ENSO_WORKSPACE")


def is_in(folder: Path) -> bool:
    try:
        return not os.listdir(folder / ".git")
    except OSError:
        return False


async def clear(launch: Launch) -> None:
    """Remove it from the launch's workspace, unless a sandbox has it or may be about to take it."""
    if is_in(launch.workspace):
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(_remove_if_unused, launch)


def _remove_if_unused(launch: Launch) -> None:
    """Removing a mount point unmounts it, which would let a sandboxed command write Git's hooks."""
    path = launch.workspace / ".git"
    spellings = {str(path), os.path.realpath(path)}
    with suppress(OSError):
        for process in psutil.process_iter():
            if _is_agent_beside(process, launch) or _is_mounting(process, spellings):
                return
        path.rmdir()


def _is_agent_beside(process: psutil.Process, launch: Launch) -> bool:
    env = lineage.agent_environment(process) or {}
    return all(env.get(name) == launch.env[name] for name in _NAMES_A_WORKSPACE)


def _is_mounting(process: psutil.Process, spellings: set[str]) -> bool:
    """The sandbox's arguments name each path that it mounts, with or without its links followed."""
    try:
        arguments = process.cmdline()
    except lineage.UNSEEN:
        return False
    return not spellings.isdisjoint(arguments)
