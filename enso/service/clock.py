"""Ticks on the wall clock's minute, and states the service's readiness in daemon.json."""

import logging
import os
import time
from contextlib import suppress

import trio

from enso.core import lineage
from enso.core.documents import to_json
from enso.home.version import version
from enso.operations import Env
from enso.upkeep.model import Daemon

JUMP = 5.0  # Seconds by which the wall clock may stray from the monotonic one unremarked.
log = logging.getLogger(__name__)


async def run_clock(env: Env) -> None:
    """Look at the clock each second: one long sleep would miss a suspend or a clock change."""
    minute, was_open, stated, problem = None, True, None, None
    skew = time.time() - time.monotonic()
    try:
        while True:
            wall = time.time()
            if abs(jump := wall - time.monotonic() - skew) > JUMP:
                log.warning("The clock moved by %+.0f s: the machine slept, or it was set.", jump)
            skew += jump
            is_open = env.admission.is_open
            state = (is_open, list(env.admission.accepted))
            if state != stated:
                with suppress(OSError):
                    _state(env, *state)
                    stated = state
            if wall // 60 != minute or is_open > was_open:
                env.source.current()
                env.changed("tick")
            if str(env.source.problem) != problem:
                env.changed("upkeep")
            if not is_open and env.admission.is_sealed:
                env.changed("sealed")
            minute, was_open, problem = wall // 60, is_open, str(env.source.problem)
            await trio.sleep(1 - time.time() % 1 if is_open else 0.1)
    finally:
        env.home.daemon.unlink(missing_ok=True)


def _state(env: Env, admitting: bool, accepted: list[str]) -> None:
    daemon = Daemon(os.getpid(), lineage.myself(), version(), env.mode, True, admitting, accepted)
    # Not synced: it means nothing once this process is gone, and the loop must not wait on a disk.
    draft = env.home.daemon.with_suffix(".draft")
    draft.write_text(to_json(daemon))
    draft.replace(env.home.daemon)
