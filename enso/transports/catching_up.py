"""Reading what a socket has missed from a platform's history, before anything newer is taken."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager

from actors import ActorError
from enso.core.errors import EnsoError
from enso.transports.base import Rejected
from enso.transports.remote import courtesy

# The message cannot be stored just now, so it has to be taken again.
NOT_NOW = (EnsoError, ActorError)
log = logging.getLogger(__name__)


class CatchUp:
    """Knows which channels and threads are *current*: those read since the socket's last gap.

    Only there may a new message move the mark, which so never passes over a gap.
    """

    def __init__(self) -> None:
        self.current: set[Hashable] = set()

    def note_gap(self) -> None:
        self.current = set()  # A new set, so that a reading in progress marks only the old one.

    async def read(
        self, part: Hashable, take_missed: Callable[[set[Hashable]], Awaitable[None]]
    ) -> None:
        """Take what was missed in a channel or thread, unless it is current.

        `take_missed` is given the parts that its reading settles, and may add to them. A history
        that the platform refuses to give is not asked for again until the next gap.
        """
        current = self.current
        if part in current:
            return
        settled = {part}
        try:
            await take_missed(settled)
        except Rejected as error:
            log.warning("The history of %s cannot be read: %s", part, error)
        current |= settled


@asynccontextmanager
async def skipped_if_unreadable(
    message_id: str, apologize: Callable[[], Awaitable[object]] | None = None
) -> AsyncIterator[None]:
    """A message that meets a bug is passed over, or it would hold up its chat for ever."""
    try:
        yield
    except NOT_NOW:
        raise
    except Exception:
        log.exception("The message %s could not be handled and was skipped", message_id)
        if apologize:
            await courtesy(apologize)
