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
from enso.engine import Env
from enso.home.paths import Home
from enso.outbox import files, store
from enso.outbox.model import Outgoing
from enso.outbox.parts import Note, parts_of
from enso.schedules.quiet import QuietHours
from enso.transports.base import NobodyThere, Options, Rejected, Transport, TryLater

RENDER_INLINE = 8000  # Characters. More would hold up the event loop.
log = logging.getLogger(__name__)


@define
class UnconfirmedSends:
    """Which parts may have been sent with no receipt to show for it.

    A chat sends one part at a time, so only its next can be in doubt: if it was tried before, or
    if it is old enough for an earlier process to have tried it. Knowing so costs no write.
    """

    since: datetime = Factory(now)
    _tried: dict[str, str] = Factory(dict)
    _overtaken: set[int] = Factory(set)

    def may_have_been_sent(self, row: Outgoing, key: str) -> bool:
        if row.id in self._overtaken:
            self._overtaken.remove(row.id)
            return True
        tried = self._tried.get(row.place.chat)
        if tried is None:
            return row.created_at <= self.since
        return tried == key

    def set_aside(self, row: Outgoing) -> None:
        """Keep any doubt about a message that others are about to pass."""
        if row.created_at <= self.since or self._tried.get(row.place.chat) == _key(row):
            self._overtaken.add(row.id)

    def trying(self, row: Outgoing, key: str) -> None:
        self._tried[row.place.chat] = key


def _key(row: Outgoing) -> str:
    """What a platform can recognize the message's next part by."""
    return f"{to_ms(row.created_at)}-{row.id}-{len(row.receipts)}"


def sole_sender(home: Home) -> AbstractAsyncContextManager[None]:
    """Wait to be the one process that delivers: the service, or a command while it is down."""
    return waiting_for(home.runtime / "outbox.lock")


@define
class Delivery:
    chat: str
    env: Env
    unconfirmed: UnconfirmedSends
    closing: trio.Event = Factory(trio.Event)  # Once it is set, nothing more is waited for.
    sent: int = 0
    _rendered: tuple[int, str, list[Any]] | None = None

    async def flush(self) -> None:
        """Send until nothing is queued. TryLater and NobodyThere are recorded, then raised."""
        row = await self.env.db.glance(store.next_queued, self.chat)
        while row:
            quiet = self._quiet_hours(row)
            if quiet and row.held:
                return  # Only held messages are left. Each tick looks at them again.
            if quiet and self._must_wait(row):
                self.unconfirmed.set_aside(row)
                reason = f"It is quiet hours until {quiet.end:%H:%M}."
                row = await self.env.db.write_with_retry(store.hold, row, reason)
            elif not quiet and await self._follows_held(row):
                row = await self.env.db.write_with_retry(store.release_held, self.chat)
            else:
                row = await self._try(row)

    def _quiet_hours(self, row: Outgoing) -> QuietHours | None:
        """The quiet hours, if they apply to this message just now."""
        config = self.env.config
        if not row.can_wait or not config.quiet_hours:
            return None
        quiet = QuietHours.parse(config.quiet_hours)
        return quiet if quiet.includes(now(), config.zone) else None

    def _must_wait(self, row: Outgoing) -> bool:
        """Whether the platform would make a sound. A message that has begun is finished anyway."""
        try:
            transport = self.env.parts.transports.get(row.place.transport)
        except NobodyThere:
            return False
        return not transport.can_be_silent and not row.receipts

    async def _follows_held(self, row: Outgoing) -> bool:
        """Whether held messages come first: they are older, and this one could have waited too."""
        if row.held:
            return True
        if not row.can_wait or row.receipts or not self.env.config.quiet_hours:
            return False
        return await self.env.db.read(store.has_held, self.chat)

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
        transport = self.env.parts.transports.get(row.place.transport)
        parts = await self._parts(row, transport)
        receipts = list(row.receipts)
        if len(receipts) < len(parts):
            part = parts[len(receipts)]
            if isinstance(part, Note):
                receipts.append(await transport.post_note(row.place, part.text, part.buttons))
            else:
                wait = transport.reserve(row.place)
                if wait > 0 and not await self.pause(wait):
                    return None
                if wait > 0 and receipts and await self._is_dropped(row):
                    return await self._let_go(row, receipts, "dropped")
                is_last = len(receipts) == len(parts) - 1
                buttons = row.buttons if is_last else None
                options = Options(buttons or [], silent=self._quiet_hours(row) is not None)
                receipts.append(await self._send(row, transport, part, options))
            self.sent += 1
        if len(receipts) == len(parts):
            return await self._let_go(row, receipts, "delivered")
        following = await self._record(row, receipts, "queued")
        if following is None or following.id != row.id:  # It has been dropped meanwhile.
            files.release(self.env.home, files.overflow_path(self.env.home, row.id))
        return following

    async def _is_dropped(self, row: Outgoing) -> bool:
        return (await self.env.db.read(store.get, row.id)).state == "dropped"

    async def _let_go(self, row: Outgoing, receipts: list[str], state: str) -> Outgoing | None:
        self._rendered = None
        following = await self._record(row, receipts, state)
        if row.file or len(receipts) > 1 or state == "dropped":
            home = self.env.home
            files.release(home, row.file or files.overflow_path(home, row.id))
        return following

    async def _send(self, row: Outgoing, transport: Transport, part: Any, options: Options) -> str:
        key = _key(row)
        if row.file and not Path(row.file).is_file() and transport.max_upload:
            raise Rejected("Its file is gone.")
        if self.unconfirmed.may_have_been_sent(row, key):
            found = await transport.find(row.place, part, key, row.created_at)
            if found and (receipt := await self.env.db.read(store.unclaimed, self.chat, found)):
                return receipt
        self.unconfirmed.trying(row, key)
        try:
            return await transport.send(row.place, part, key, options)
        except TryLater as error:
            if error.after:  # A request for a pause is an answer: nothing was sent.
                self.unconfirmed.trying(row, "")
            raise

    async def _parts(self, row: Outgoing, transport: Transport) -> list[Any]:
        if not self._rendered or self._rendered[:2] != (row.id, row.text):
            cut = partial(parts_of, row, transport, self.env.home)
            try:
                is_small = len(row.text) <= RENDER_INLINE
                if is_small:
                    parts = cut()
                else:
                    parts = await trio.to_thread.run_sync(cut)
            except OSError as error:
                raise TryLater(f"It cannot be saved as a file: {error.strerror}.") from None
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
        return await self.env.db.write_with_retry(
            store.record_progress, row, receipts, state, error
        )
