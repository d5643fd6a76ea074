"""Ticks on the wall clock's minute, and states the service's readiness in daemon.json."""

import logging
import os
import time
from contextlib import suppress

import trio

from enso.core import lineage
from enso.core.documents import to_json
from enso.core.files import write_atomic
from enso.home.version import version
from enso.operations import Env

JUMP = 5.0  # Seconds by which the wall clock may stray from the monotonic one unremarked.
log = logging.getLogger(__name__)


async def run_clock(env: Env) -> None:
    """Look at the clock each second: one long sleep would miss a suspend or a clock change."""
    minute, was_open, stated = None, True, None
    skew = time.time() - time.monotonic()
    try:
        while True:
            wall = time.time()
            if abs(jump := wall - time.monotonic() - skew) > JUMP:
                log.warning("The clock moved by %+.0f s: the machine slept, or it was set.", jump)
            skew += jump
            is_open = env.admission.is_open
            # Accepted work matters only to an update, so it is written only while one waits.
            state = (is_open, None if is_open else list(env.admission.accepted))
            if state != stated:
                with suppress(OSError):
                    _state(env, *state)
                    stated = state
            if wall // 60 != minute or is_open > was_open:
                env.source.current()
                env.changed("tick")
            minute, was_open = wall // 60, is_open
            await trio.sleep(1 - time.time() % 1 if is_open else 0.1)
    finally:
        env.home.daemon.unlink(missing_ok=True)


def _state(env: Env, admitting: bool, accepted: list[str] | None) -> None:
    daemon = {
        "pid": os.getpid(),
        "owner": lineage.myself(),
        "version": version(),
        "mode": env.mode,
        "ready": True,
        "admitting": admitting,
        "accepted": accepted,
    }
    write_atomic(env.home.daemon, to_json(daemon), 0o600)
