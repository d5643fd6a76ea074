"""Handling a socket's events: in order within a chat, and without one failure ending them all."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable

import trio
from attrs import Factory, define

from actors import ActorError
from enso.core.errors import EnsoError

Work = Callable[[], Awaitable[object]]

log = logging.getLogger(__name__)


@define
class Lanes:
    """Each lane does its work in order, so a lane that must wait holds up no other."""

    platform: str  # Its title, for the log.
    nursery: trio.Nursery
    _waiting: dict[str, deque[Work]] = Factory(dict)

    def is_busy(self, lane: str) -> bool:
        return lane in self._waiting

    def queue(self, lane: str, work: Work) -> None:
        if not self.is_busy(lane):
            self._waiting[lane] = deque()
            self.nursery.start_soon(self._drain, lane)
        self._waiting[lane].append(work)

    def start_now(self, work: Work) -> None:
        """Start work that waits in no lane."""
        self.nursery.start_soon(self._guarded, work)

    async def _drain(self, lane: str) -> None:
        while self._waiting[lane]:
            await self._guarded(self._waiting[lane].popleft())
        del self._waiting[lane]

    async def _guarded(self, work: Work) -> None:
        try:
            await work()
        except (EnsoError, ActorError) as error:
            log.warning("An event from %s was not handled: %s", self.platform, error)
        except Exception:
            log.exception("An event from %s could not be handled", self.platform)
