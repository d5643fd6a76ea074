"""Ticks on the wall clock's minute, and states the service's readiness in daemon.json."""

import logging
import os
from contextlib import suppress

import trio

from enso.core import lineage
from enso.core.documents import to_json
from enso.core.times import now
from enso.engine import Env
from enso.engine.wakeups import ConfigChanged, RestartRequested, Tick
from enso.home.version import running_build, version
from enso.install.model import Daemon

JUMP = 5.0  # Seconds by which the wall clock may stray from the monotonic one unremarked.
GATE_POLL = 0.1  # Seconds between looks at the gate while an update holds it closed.
log = logging.getLogger(__name__)


async def run_clock(env: Env) -> None:
    """Send the ticks, and watch config.json and the update gate, until cancelled."""
    last_minute = None
    was_open = True
    last_state = None
    last_problem = None
    skew = _skew()
    try:
        while True:
            jump = _skew() - skew
            skew += jump
            if abs(jump) > JUMP:
                log.warning("The clock moved by %+.0f s: the machine slept, or it was set.", jump)

            is_open = env.admission.is_open
            state = (is_open, list(env.admission.accepted))
            if state != last_state or not env.home.daemon.exists():
                with suppress(OSError):
                    _write_state(env, *state)
                    last_state = state

            minute = now().timestamp() // 60
            if minute != last_minute or (is_open and not was_open):
                env.source.current()
                env.wakeups.send(Tick())
            problem = str(env.source.problem or "")
            if last_problem not in (None, problem):
                env.wakeups.send(ConfigChanged())
            if not is_open and env.admission.is_sealed:
                env.wakeups.send(RestartRequested())
            last_minute = minute
            last_problem = problem
            was_open = is_open

            every = env.clock.look_every if is_open else GATE_POLL
            await trio.sleep(every - now().timestamp() % every)
    finally:
        env.home.daemon.unlink(missing_ok=True)


def _skew() -> float:
    """How far the wall clock is from the monotonic one. It changes only when one of them jumps."""
    return now().timestamp() - trio.current_time()


def _write_state(env: Env, admitting: bool, accepted: list[str]) -> None:
    who = (os.getpid(), lineage.myself(), version())
    daemon = Daemon(*who, env.mode, True, admitting, accepted, running_build())
    # Not synced: it means nothing once this process is gone, and the loop must not wait on a disk.
    draft = env.home.daemon.with_suffix(".draft")
    draft.write_text(to_json(daemon))
    draft.replace(env.home.daemon)
