"""Finding every process that a command left behind.

Agent CLIs start tools in new sessions, and orphans lose their parent, so neither process groups
nor parent ids find them all. An inherited environment variable does, and it needs no record on
disk: each mark names the process that made it, so a later service can tell whose owner has died.
"""

import itertools
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

VARIABLE = "ENSO_LINEAGE"
_AGENT = "/agent"  # Ends the mark of an agent CLI, as against a script that the owner wrote.
# What looking at another process can raise. The last is how macOS sometimes refuses.
UNSEEN = (psutil.Error, OSError, SystemError)
_serial = itertools.count(1)


def identity(pid: int) -> str:
    """A process's pid, boot and start, which together are never reused.

    Setting the clock does not change it.
    """
    process = psutil.Process(pid)
    if sys.platform == "darwin":
        # When the clock is set, macOS moves the time of boot, and psutil moves `create_time`. The
        # hash is of the pid and the start as the kernel noted it, which stays.
        return f"{pid}@{_boot()}@{hash(process)}"
    return f"{pid}@{_boot()}@{_seconds_after_boot(process)}"


def _seconds_after_boot(process: psutil.Process) -> int:
    booted = psutil.boot_time()  # First, as this renews the copy that an older psutil keeps.
    return round(process.create_time() - booted)


@cache
def _boot() -> str:
    """Identify this boot, since a service can get the same pid at the same second after each."""
    path = Path("/proc/sys/kernel/random/boot_id")
    if path.exists():
        return path.read_text()[:8]
    return ""


@cache
def myself() -> str:
    return identity(os.getpid())


def is_alive(owner: str) -> bool:
    """Whether the process that `identity` once described still runs."""
    try:
        pid, boot, started = owner.split("@")
        process = psutil.Process(int(pid))
        if boot != _boot() or process.status() == psutil.STATUS_ZOMBIE:
            return False
        if owner == identity(process.pid):
            return True
        # Two readings of the start time may be rounded differently.
        return abs(_seconds_after_boot(process) - int(started)) <= 1
    except (psutil.Error, ValueError):
        return False


def new_mark(*, is_agent: bool = False) -> str:
    mark = f"{myself()}/{next(_serial)}"
    if is_agent:
        return mark + _AGENT
    return mark


def ancestry(pid: int) -> list[psutil.Process]:
    """A process, its parent, and so on upwards. It is empty if the process cannot be seen."""
    try:
        process = psutil.Process(pid)
        return [process, *process.parents()]
    except (*UNSEEN, ValueError):
        return []


def agent_environment(process: psutil.Process) -> dict[str, str] | None:
    """The environment that a process was started with, if it has an agent's mark."""
    env = _environment(process)
    if any(mark.endswith(_AGENT) for mark in _marks(env)):
        return env
    return None


def marked_by(env: dict[str, str]) -> str:
    """The pid of the process that made the newest mark."""
    return _marks(env)[-1].partition("@")[0]


def _environment(process: psutil.Process) -> dict[str, str]:
    try:
        return process.environ()
    except UNSEEN:
        return {}


def marked(mark: str, leader: int) -> list[psutil.Process]:
    """The processes that carry `mark` or share the leader's session, with their descendants."""
    return _family(lambda pid, env: mark in _marks(env) or os.getsid(pid) == leader)


def orphans(home: str) -> list[psutil.Process]:
    """The processes started for this home by an Enso that is now dead."""

    def abandoned(_: int, env: dict[str, str]) -> bool:
        owners = (mark.partition("/")[0] for mark in _marks(env))
        return env.get("ENSO_HOME") == home and not all(map(is_alive, owners))

    return _family(abandoned)


def _marks(env: dict[str, str]) -> list[str]:
    return env.get(VARIABLE, "").split()


def _family(belongs: Callable[[int, dict[str, str]], bool]) -> list[psutil.Process]:
    me = psutil.Process()
    spared = {me.pid, *(parent.pid for parent in me.parents())}
    found: list[psutil.Process] = []
    children: dict[int, list[psutil.Process]] = {}
    for pid in set(psutil.pids()) - spared:
        with suppress(*UNSEEN):
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                continue
            if belongs(pid, _environment(process)):
                found.append(process)
            else:
                children.setdefault(process.ppid(), []).append(process)
    for process in found:  # The list grows as the loop runs.
        found += children.pop(process.pid, [])
    return found
