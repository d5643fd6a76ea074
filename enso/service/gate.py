"""How a process that is not the updater behaves while an update has closed the gate."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import trio

from enso.core import lineage
from enso.core.errors import EnsoError
from enso.core.locks import locked
from enso.engine.admission import Admission
from enso.home.paths import Home
from enso.home.version import running_build
from enso.install.detached import send_recovery
from enso.install.runtime import Runtime

RECOVERY_INTERVAL = 60.0
COMEBACK_SECONDS = 30.0


@contextmanager
def admitted(home: Home, *, watches: bool) -> Iterator[bool]:
    """Count a command among the work that an update waits for. Yields False if it may not start.

    Until the gate is sealed, commands that only read are let in. So are those that accepted work
    calls, since holding them back would keep that work from ending.
    """
    gate = Admission(home)
    with locked(gate.commands_lock, wait=True, shared=True):
        yield gate.is_open or (not gate.is_sealed and (watches or lineage.VARIABLE in os.environ))


def outwait_update(home: Home) -> bool:
    """Wait for the gate to open, and say whether a service then runs.

    Raises if the wait would never end, or if this process's code has been replaced meanwhile.
    """
    runtime = Runtime(home)
    gate = Admission(home)
    if runtime.unfinished() and not runtime.abandoned():
        print("Waiting for an update to end ...", file=sys.stderr)
    while not gate.is_open:
        if (runtime.abandoned() or not runtime.unfinished()) and not gate.is_open:
            raise EnsoError(
                "An interrupted update has paused new work.", hint="Run: enso update recover"
            )
        time.sleep(0.1)
    install = runtime.installed()
    if not install or running_build() == runtime.build() or not _has_succeeded(runtime):
        return runtime.daemon() is not None
    deadline = time.monotonic() + COMEBACK_SECONDS
    while time.monotonic() < deadline:
        if runtime.daemon():
            return True
        time.sleep(0.1)
    raise EnsoError(
        f"Enso became {install.version} while this command waited, so nothing was done.",
        hint="Run it again.",
    )


def _has_succeeded(runtime: Runtime) -> bool:
    update = runtime.last_update()
    return update is not None and update.state == "succeeded"


def hold_message(home: Home) -> None:
    """Let an update under way end first: it would hang up on a terminal that awaits its reply."""
    if lineage.VARIABLE not in os.environ and Runtime(home).unfinished():
        outwait_update(home)


def stand_by(home: Home) -> None:
    """Wait out an update in place of the service, and recover one whose helper has died.

    Because this process stays, an update needs nothing from the service manager.
    """
    runtime = Runtime(home)
    gate = Admission(home)
    next_attempt = 0.0
    while gate.is_sealed:
        if time.monotonic() >= next_attempt and runtime.abandoned():
            next_attempt = time.monotonic() + RECOVERY_INTERVAL
            trio.run(send_recovery, home)
        time.sleep(0.1)
