"""Keeping how far each bound chat has been read, for a platform whose history fills in gaps."""

import json
import logging
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import trio
from attrs import AttrsInstance, Factory, asdict, define

from actors import ActorError
from enso.core.errors import EnsoError
from enso.engine import Env
from enso.store import Database
from enso.store.marks import get_mark, set_mark
from enso.transports.base import BadToken
from enso.transports.pace import Backoff
from enso.transports.remote import Remote

Reading = TypeVar("Reading", bound=AttrsInstance)  # The platform's own record of one chat.

SAVE_AFTER = 1.0
LAST_SAVE_SECONDS = 1.0
log = logging.getLogger(__name__)


@define
class ReadMarks(Generic[Reading]):
    """Saving may lag: an old mark only means reading again what the inbox already knows."""

    db: Database | None  # None while pairing.
    platform: str
    bot: str
    kind: type[Reading]
    readings: dict[str, Reading] = Factory(dict)
    _saved: str = "{}"
    _is_save_due: bool = False

    async def load(self) -> None:
        if self.db:
            saved = await self.db.read(get_mark, self._name)
            self._saved = saved or "{}"
            by_chat = json.loads(self._saved)
            self.readings = {chat: self.kind(**fields) for chat, fields in by_chat.items()}

    async def save(self) -> None:
        text = json.dumps({chat: asdict(reading) for chat, reading in self.readings.items()})
        if self.db and text != self._saved:
            await self.db.write(set_mark, self._name, text)
            self._saved = text

    def save_soon(self, nursery: trio.Nursery) -> None:
        """Save after a moment, so that a burst of messages costs one write."""
        if not self._is_save_due:
            self._is_save_due = True
            nursery.start_soon(self._save_when_due)

    async def save_on_stopping(self) -> None:
        """Save although the receiver has been cancelled."""
        with trio.move_on_after(LAST_SAVE_SECONDS, shield=True):
            await self._try_to_save()

    async def _save_when_due(self) -> None:
        await trio.sleep(SAVE_AFTER)
        self._is_save_due = False
        await self._try_to_save()

    async def _try_to_save(self) -> None:
        try:
            await self.save()
        except (EnsoError, ActorError) as error:
            log.debug("%s was not saved: %s", self._name, error)

    @property
    def _name(self) -> str:
        return f"{self.platform}:{self.bot}:read"


async def load_marks(
    transport: Remote,
    env: Env | None,
    bot_id: Callable[[], Awaitable[str]],
    kind: type[Reading],
    *,
    bad_token_seconds: float | None = None,
) -> ReadMarks[Reading]:
    """Marks belong to a bot, so this keeps trying until the platform has said which one it is."""
    db = env.db if env else None
    backoff = Backoff()
    while True:
        try:
            marks = ReadMarks(db, transport.name, await bot_id(), kind)
            await marks.load()
            return marks
        except EnsoError as error:
            transport.lost(error)
            if bad_token_seconds and isinstance(error, BadToken):
                await trio.sleep(bad_token_seconds)
            else:
                await trio.sleep(backoff.after(error))
