"""Work that stops or replaces the service, and so is done by a process that outlives it."""

import logging
import os
import shutil
import sys
from pathlib import Path

from enso.core import lineage, processes
from enso.core.errors import EnsoError
from enso.core.text import one_line
from enso.engine import Env
from enso.home.paths import Home
from enso.wiring import open_env

_OWN_SCOPE = ("systemd-run", "--user", "--scope", "--quiet", "--collect")
log = logging.getLogger(__name__)


def is_inside_service(env: Env) -> bool:
    """Whether stopping the service would end this process, or the work that started it."""
    return env.parts.tree is not None or lineage.VARIABLE in os.environ


async def send_helper(home: Home, *errand: str, output: Path | None = None) -> None:
    """Start `enso.update.helper`, free of the turn that asked and of the service's cgroup."""
    argv = [sys.executable, "-I", "-m", "enso.update.helper", *errand]
    environ = open_env(home, "command").child_env("default", {})
    if await _can_leave_cgroup():
        argv = [*_OWN_SCOPE, *argv]
    processes.detach(argv, environ, output or home.runtime / "helper.log")


async def send_recovery(home: Home) -> None:
    try:
        await send_helper(home, "recover")
    except (EnsoError, OSError) as error:
        log.error("Cannot recover the interrupted update: %s", error)


async def _can_leave_cgroup() -> bool:
    """Whether the helper can be started outside the unit's cgroup.

    When a unit stops, systemd kills everything in its cgroup, whatever its session.
    """
    if "INVOCATION_ID" not in os.environ or not shutil.which(_OWN_SCOPE[0]):
        return False
    probe = await processes.run([*_OWN_SCOPE, "true"], cwd=Path("/"), env=os.environ, timeout=10)
    return probe.ok


def last_words(done: processes.Finished) -> str:
    """Return the end of a failed program's output, as a clause that can finish a sentence."""
    if done.timed_out:
        return "it took too long."
    said = (done.stderr or done.stdout).strip().splitlines()
    lines = [line for line in said if any(map(str.isalpha, line))]
    reason = one_line(" ".join(lines[-1 if "Traceback" in done.stderr else -4 :]), 600)
    return f"{reason.removeprefix('Error: ').rstrip('.') or f'exit code {done.exit_code}'}."
