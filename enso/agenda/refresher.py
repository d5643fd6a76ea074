"""The actor that keeps each account's coming weeks fresh."""

from datetime import datetime
from typing import Never

from actors import Node
from enso.agenda.model import accounts
from enso.core.times import now
from enso.engine import Env
from enso.engine.rounds import woken_by
from enso.engine.wakeups import Tick
from enso.engine.worker import Worker

REFRESH_SECONDS = 15 * 60


class Refresher(Worker[list[str], Never]):
    def __init__(self, env: Env) -> None:
        self._env = env
        self._last: datetime | None = None

    async def next_work(self) -> list[str] | None:
        if self._last and 0 <= (now() - self._last).total_seconds() < REFRESH_SECONDS:
            return None
        self._last = now()
        return accounts(self._env.home).names() or None

    async def perform(self, work: list[str]) -> None:
        from enso.agenda.fetching import read_all

        await read_all(self._env.home, work, self._env.config.zone)


def node(env: Env) -> Node:
    return woken_by(env, "calendars", lambda: Refresher(env), Tick)
