"""Sending one chat's queued messages, part by part, with a receipt recorded for each."""

import logging
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import trio
from attrs import Factory, define

from enso.core.locks import waiting_for
from enso.core.times import now, to_ms
from enso.home.paths import Home
from enso.operations import Env
from enso.outbox import files, store
from enso.outbox.model import Outgoing
from enso.transports.base import NobodyThere, Rejected, Transport, TryLater
from enso.transports.hub import Transports

RENDER_INLINE = 8000  # Characters. More would hold up the event loop.
log = logging.getLogger(__name__)


@define
class Doubts:
    """Which parts may have been sent with no receipt to show for it.

    A chat sends one part at a time, so only its next can be in doubt: if it was tried before, or
    if it is old enough for an earlier process to have tried it. Knowing so costs no write.
    """

    since: datetime = Factory(now)
    _tried: dict[str, str] = Factory(dict)

    def about(self, row: Outgoing, key: str) -> bool:
        tried = self._tried.get(row.place.chat)
        return row.created_at <= self.since if tried is None else tried == key

    def trying(self, row: Outgoing, key: str) -> None:
        self._tried[row.place.chat] = key


def sole_sender(home: Home) -> AbstractAsyncContextManager[None]:
    """Wait to be the one process that delivers: the service, or a command while it is down."""
    return waiting_for(home.runtime / "outbox.lock")


@define
class Delivery:
    chat: str
    env: Env
    transports: Transports
    doubts: Doubts
    closing: trio.Event = Factory(trio.Event)  # Once it is set, nothing more is waited for.
    sent: int = 0
    _rendered: tuple[int, str, list[Any]] | None = None

    async def flush(self) -> None:
        """Send until nothing is queued. TryLater and NobodyThere are recorded, then raised."""
        row = await self.env.db.read(store.next_queued, self.chat)
        while row:
            row = await self._try(row)

    async def pause(self, seconds: float) -> bool:
        """Wait, and say whether the whole time passed."""
        with trio.move_on_after(seconds):
            await self.closing.wait()
        return not self.closing.is_set()

    async def _try(self, row: Outgoing) -> Outgoing | None:
        try:
            return await self._step(row)
        except Rejected as error:
            log.error("Message %d to %s is parked: %s", row.id, row.place, error)
            return await self._record(row, row.receipts, "parked", str(error))
        except (TryLater, NobodyThere) as error:
            if str(error) != row.error:
                log.info("Message %d to %s must wait: %s", row.id, row.place, error)
                await self._record(row, row.receipts, "queued", str(error))
            raise

    async def _step(self, row: Outgoing) -> Outgoing | None:
        """Send a message's next part, and return the message that is then first in line."""
        transport = self.transports.get(row.place.transport)
        parts, receipts = await self._parts(row, transport), list(row.receipts)
        if len(receipts) < len(parts):
            if (wait := transport.reserve(row.place)) > 0 and not await self.pause(wait):
                return None
            receipts.append(await self._send(row, transport, parts[len(receipts)]))
            self.sent += 1
        if len(receipts) < len(parts):
            return await self._record(row, receipts, "queued")
        self._rendered = None
        following = await self._record(row, receipts, "delivered")
        files.release(self.env.home, row.file)
        return following

    async def _send(self, row: Outgoing, transport: Transport, part: Any) -> str:
        key = f"{to_ms(row.created_at)}-{row.id}-{len(row.receipts)}"
        if row.file and not Path(row.file).is_file() and transport.max_upload:
            raise Rejected("Its file is gone.")
        if self.doubts.about(row, key):
            found = await transport.find(row.place, part, key, row.created_at)
            if found and (receipt := await self.env.db.read(store.unclaimed, self.chat, found)):
                return receipt
        self.doubts.trying(row, key)
        try:
            return await transport.send(row.place, part, key)
        except TryLater as error:
            if error.after:  # A request for a pause is an answer: nothing was sent.
                self.doubts.trying(row, "")
            raise

    async def _parts(self, row: Outgoing, transport: Transport) -> list[Any]:
        if not self._rendered or self._rendered[:2] != (row.id, row.text):
            draw = partial(transport.render_file, Path(row.file)) if row.file else transport.render
            try:
                small = len(row.text) <= RENDER_INLINE
                parts = draw(row.text) if small else await trio.to_thread.run_sync(draw, row.text)
            except Exception as error:  # Parked, or one message would block its chat for ever.
                log.exception("Message %d could not be rendered", row.id)
                raise Rejected(
                    f"Enso hit a bug in formatting it ({type(error).__name__})."
                ) from None
            self._rendered = (row.id, row.text, parts)
        return self._rendered[2]

    async def _record(
        self, row: Outgoing, receipts: list[str], state: str, error: str | None = None
    ) -> Outgoing | None:
        return await self.env.db.insist(store.record_progress, row, receipts, state, error)
