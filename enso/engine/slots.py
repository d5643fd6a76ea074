"""The cap on provider processes."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import trio


class Slots:
    """At most `limit()` holders, first come first served, except that chat goes first.

    Background work leaves one slot free for chat whenever there is more than one.
    """

    def __init__(self, limit: Callable[[], int]) -> None:
        self._limit = limit
        self._held = {True: 0, False: 0}
        self._waiting: dict[bool, list[trio.Event]] = {True: [], False: []}

    @asynccontextmanager
    async def hold(self, *, chat: bool) -> AsyncIterator[None]:
        granted = trio.Event()
        self._waiting[chat].append(granted)
        try:
            self._grant()
            await granted.wait()
            yield
        finally:
            if granted.is_set():
                self._held[chat] -= 1
            else:
                self._waiting[chat].remove(granted)
            self._grant()

    def _grant(self) -> None:
        if not any(self._waiting.values()):
            return
        limit = self._limit()
        for chat, share in ((True, limit), (False, max(1, limit - 1))):
            waiting = self._waiting[chat]
            while waiting and sum(self._held.values()) < limit and self._held[chat] < share:
                self._held[chat] += 1
                waiting.pop(0).set()
