"""The worker that does memory's slow chores, for which no chat message should wait."""

import logging
from typing import Never

import apsw
from attrs import frozen

from actors import Node
from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.engine import Env
from enso.engine.rounds import woken_by
from enso.engine.wakeups import Tick
from enso.engine.worker import Worker
from enso.memory.access import update_index
from enso.memory.forgetting import sweep
from enso.memory.store import erasing, index, spoken
from enso.store import after_commit
from enso.store.marks import get_mark, remove_mark, set_mark

RETRY_SECONDS = 300
_SWEEP = "memory:sweep"
log = logging.getLogger(__name__)


@frozen
class SweepRequested:
    """Something was forgotten inside a transaction, and its text may still be in the file."""


@frozen
class _Chores:
    sweep: str | None  # The request that is being answered, if there is one.


def request_sweep(db: apsw.Connection, turn_id: int) -> None:
    set_mark(db, _SWEEP, str(turn_id))
    after_commit(SweepRequested())


def node(env: Env) -> Node:
    # By the next tick the languages may have changed.
    return woken_by(env, "memory", lambda: MemoryUpkeep(env), SweepRequested, Tick)


class MemoryUpkeep(Worker[_Chores, Never]):
    """Rebuilds an outdated index, and erases from the file what a chat command has forgotten."""

    def __init__(self, env: Env) -> None:
        self._env = env

    async def next_work(self) -> _Chores | None:
        if self._env.admission.is_sealed:  # A tick follows the end of the update.
            return None
        return await self._env.db.read(_chores, self._env.config)

    async def perform(self, work: _Chores) -> None:
        env = self._env
        try:
            await update_index(env)
            if work.sweep is not None:
                unswept = await env.db.read(erasing.unswept)
                await sweep(env, index.MESSAGES, index.SUMMARIES)
                await env.db.write(_finish_sweep, work.sweep, unswept)
        except EnsoError as error:
            log.warning("Memory's upkeep will be tried again: %s", error)
            self.wake_after(RETRY_SECONDS)


def _chores(db: apsw.Connection, config: Config) -> _Chores | None:
    request = get_mark(db, _SWEEP)
    if request is None and spoken.is_indexed(db, config):
        return None
    return _Chores(request)


def _finish_sweep(db: apsw.Connection, request: str, message_ids: list[int]) -> None:
    erasing.mark_swept(db, message_ids)
    if get_mark(db, _SWEEP) == request:  # A later request needs a sweep of its own.
        remove_mark(db, _SWEEP)
