"""Telling a person that their message is waiting."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import apsw
import trio
from attrs import define, frozen

from enso.chat import store
from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.core.text import count
from enso.engine import Env

LOOK_EVERY = 0.4  # A message that begins sooner than this has not had to wait.
log = logging.getLogger(__name__)


@frozen
class _Queue:
    place: Place
    newest: int  # The id of the last message in it.
    text: str


@frozen
class _Posted:
    id: str
    queue: _Queue


@define
class QueueNote:
    """A note below a conversation's newest waiting message, for as long as any is waiting.

    Like the status message, it makes no sound, gives way to replies, and may fail unnoticed.
    """

    env: Env
    conversation: str
    _posted: _Posted | None = None
    _is_watching: bool = False
    _has_news: bool = False

    def watch(self, spawn: Callable[[Callable[[], Awaitable[None]]], None]) -> None:
        """Keep the note current until the queue is empty. Call this when a message is queued."""
        self._has_news = True
        if not self._is_watching:
            self._is_watching = True
            spawn(self._keep_current)

    async def _keep_current(self) -> None:
        try:
            while self._has_news:
                await trio.sleep(LOOK_EVERY)
                self._has_news = False
                try:
                    await self._update()
                except Exception as error:
                    log.debug("The queue's note was skipped: %s", error)
        finally:
            self._is_watching = False
            await self._remove()

    async def _update(self) -> None:
        queue = await self.env.db.glance(_read_queue, self.conversation)
        if queue is None:
            await self._remove()
            return
        self._has_news = True
        transport = self.env.parts.transports.get(queue.place.transport)
        posted = self._posted
        if posted is None or posted.queue.newest < queue.newest:
            id = await transport.post_note(queue.place, queue.text)
            await self._remove()
            self._posted = _Posted(id, queue)
        elif posted.queue.text != queue.text:
            await transport.edit_note(posted.queue.place, posted.id, queue.text)
            self._posted = _Posted(posted.id, queue)

    async def _remove(self) -> None:
        posted = self._posted
        self._posted = None
        if posted is not None:
            place = posted.queue.place
            with trio.move_on_after(3, shield=True), suppress(EnsoError):
                await self.env.parts.transports.get(place.transport).delete_note(place, posted.id)


def _read_queue(db: apsw.Connection, conversation: str) -> _Queue | None:
    sql = """
        SELECT count(*), max(id) FILTER (WHERE state = 'queued')
        FROM _enso_turns INDEXED BY _enso_turns_open WHERE conversation = ? AND ended_at IS NULL
    """
    ((open_turns, newest),) = db.execute(sql, (conversation,))
    turn = store.get_turn(db, newest)
    if turn is None:
        return None
    if open_turns == 1:
        text = "Queued. It begins as soon as an agent is free."
    else:
        text = f"Queued behind {count(open_turns - 1, 'message')}."
    return _Queue(turn.message.origin.place, turn.id, text)
