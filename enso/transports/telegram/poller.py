"""Long polling. Asking for an offset confirms all before it, so it passes only what is stored."""

import json
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import trio
from attrs import Factory, define

from actors import ActorError
from enso.core.errors import EnsoError
from enso.store import Database
from enso.store.marks import get_mark, set_mark
from enso.transports.base import TryLater
from enso.transports.content import NOT_TAKEN
from enso.transports.pace import Backoff
from enso.transports.remote import Remote, courtesy
from enso.transports.telegram import inbound
from enso.transports.telegram.addressing import topic_of
from enso.transports.telegram.api import Api, Json
from enso.transports.telegram.requests import Requests

POLL_SECONDS = 45
GATHER_SECONDS = 1.0  # Over half a second, within which a repeated offset gets one update only.
REMEMBERED = 300
log = logging.getLogger(__name__)


@define
class Batch:
    """Updates that are handled as one: the pieces of a message, or any other update alone."""

    updates: list[Json]
    pieces: list[Json] = Factory(list)  # Empty unless these are an allowed person's messages.
    may_grow: bool = False

    @property
    def ids(self) -> set[int]:
        return {update["update_id"] for update in self.updates}


@define
class Poller:
    """Polls for updates and hands them on. Without a database it is pairing."""

    transport: Remote
    api: Api
    requests: Requests
    db: Database | None
    on_membership_changed: Callable[[], None]
    nursery: trio.Nursery
    _offset: int = 0
    _done: set[int] = Factory(set)  # Handled, but behind an update that is still gathering.
    _gathering: set[int] = Factory(set)
    # The id under which each piece's whole message is stored. It is saved before the message is,
    # so that whichever pieces come again after a kill are known for what they were.
    _heads: dict[str, str] = Factory(dict)

    async def run(self) -> None:
        """Poll until cancelled. What was not stored by then is delivered again by Telegram."""
        if self.db:
            saved = await self.db.read(get_mark, self._mark)
            self._heads = json.loads(saved or "{}")
        backoff = Backoff()
        wait = 0
        has_menu = False
        while True:
            try:
                await self._poll(0 if self._gathering else wait)
            except (EnsoError, ActorError) as error:
                self.transport.lost(error)
                await trio.sleep(backoff.after(error))
                wait = 0  # An immediate answer tells at once that the outage is over.
                continue
            if wait:  # Two pollers knock out each other's waiting polls, never the quick ones.
                backoff.reset()
            wait = POLL_SECONDS
            if self.db and not has_menu:
                has_menu = True
                listed = self.requests.inbox.menu.listed.items()
                menu = [{"command": name, "description": text} for name, text in listed]
                self._call_soon("setMyCommands", commands=menu)

    async def confirm(self) -> None:
        """Tell Telegram what was handled, which otherwise only the next poll does."""
        if self._offset:
            await courtesy(partial(self._updates, 0))

    async def _updates(self, wait: int) -> list[Json]:
        kinds = ["message", "edited_message", "callback_query", "my_chat_member"]
        answer = await self.api.call(
            "getUpdates", offset=self._offset, timeout=wait, allowed_updates=kinds
        )
        if not isinstance(answer, list):
            raise TryLater("Telegram's answer is not a list of updates.")
        updates = [update for update in answer if _has_id(update)]
        if answer and not updates:  # Only the next good update can confirm these.
            raise TryLater("Telegram sent updates that have no id.")
        if len(updates) < len(answer):
            log.warning("Updates that have no id were skipped")
        return updates

    async def _poll(self, wait: int) -> None:
        asked_at = trio.current_time()
        updates = await self._updates(wait)
        self.transport.heard("polling")
        held: set[int] = set()
        for batch in self._batches([u for u in updates if u["update_id"] not in self._done]):
            if batch.may_grow and not batch.ids <= self._gathering:
                held |= batch.ids  # It has grown since the last poll, so more may be on the way.
            else:
                await self._handle_while_looking_ahead(batch)
                self._done |= batch.ids
                self._advance(updates)
        self._advance(updates)
        self._done = {id for id in self._done if id >= self._offset}
        self._gathering = held
        if held:
            await trio.sleep(GATHER_SECONDS)
        elif wait and not updates:
            await trio.sleep_until(asked_at + 0.1)  # Some proxies never hold a poll.

    def _advance(self, updates: list[Json]) -> None:
        for update in updates:
            if update["update_id"] not in self._done:
                return
            self._offset = update["update_id"] + 1

    def _batches(self, updates: list[Json]) -> list[Batch]:
        batches: list[Batch] = []
        newest: dict[tuple[object, ...], Batch] = {}  # By chat, topic and sender.
        for update in updates:
            message = update.get("message", {})
            if not self.requests.is_welcome(message):
                batches.append(Batch([update]))
                continue
            speaker = (message["chat"]["id"], topic_of(message), message["from"]["id"])
            if speaker in newest and self._belongs(newest[speaker].pieces, message):
                newest[speaker].updates.append(update)
                newest[speaker].pieces.append(message)
            else:
                newest[speaker] = Batch([update], [message])
                batches.append(newest[speaker])
        for batch in newest.values():
            batch.may_grow = inbound.may_continue(batch.pieces[-1])
        return batches

    def _belongs(self, pieces: list[Json], later: Json) -> bool:
        earlier_head = self._heads.get(_key(pieces[-1]))
        later_head = self._heads.get(_key(later))
        if earlier_head or later_head:
            return earlier_head == later_head
        return inbound.continues(pieces, later)

    async def _handle_while_looking_ahead(self, batch: Batch) -> None:
        """If the database is locked, the `stop` that would free it may be waiting behind this."""
        looking = trio.CancelScope()
        self.nursery.start_soon(self._look_ahead, looking, max(batch.ids))
        try:
            await self._handle(batch)
        finally:
            looking.cancel()

    async def _look_ahead(self, scope: trio.CancelScope, seen: int) -> None:
        with scope:
            while True:
                await trio.sleep(GATHER_SECONDS)
                try:
                    for update in await self._updates(0):
                        if update["update_id"] > seen:
                            seen = update["update_id"]
                            await self.requests.preview(update.get("message", {}))
                except Exception as error:
                    log.debug("Looking ahead failed: %r", error)

    async def _handle(self, batch: Batch) -> None:
        """Raises only if the message cannot be stored for now, so that it is polled for again."""
        update = batch.updates[0]
        try:
            await self.requests.take_notice(update.get("message", {}))
            if batch.pieces:
                pieces = list({_key(piece): piece for piece in batch.pieces}.values())
                await self.requests.take(pieces, await self._head_of(pieces))
            elif "edited_message" in update:
                await self.requests.take_edit(update["edited_message"])
            elif "callback_query" in update:
                await self._press(update["callback_query"])
            elif "my_chat_member" in update:
                self.on_membership_changed()
            else:
                log.info("Update %s is not an allowed person's message", update["update_id"])
                await self.requests.knock(update.get("message", {}))
        except (EnsoError, ActorError):
            raise
        except Exception:
            log.exception("Update %s could not be handled and was skipped", update["update_id"])
            if batch.pieces:
                self._apologize(batch.pieces[0])

    def _apologize(self, message: Json) -> None:
        where = {"chat_id": message["chat"]["id"]}
        if topic_of(message):
            where["message_thread_id"] = message["message_thread_id"]
        self._call_soon("sendMessage", text=NOT_TAKEN, **where)

    async def _head_of(self, pieces: list[Json]) -> str:
        """Choose the id under which the pieces are stored, and remember it for each of them."""
        # A comment's id will not do. A comment that came alone is stored at once and leaves no
        # head, so if it comes again after a kill, its forwards would pass for already stored.
        first = next(filter(inbound.may_continue, pieces), pieces[0])
        head = self._heads.get(_key(first), str(first["message_id"]))
        if self.db and inbound.may_continue(first):
            heads = self._heads | {_key(piece): head for piece in pieces}
            heads = dict(list(heads.items())[-REMEMBERED:])
            await self.db.write(set_mark, self._mark, json.dumps(heads))
            self._heads = heads
        return head

    async def _press(self, query: Json) -> None:
        try:
            words = await self.requests.press(query)
        except Exception:
            log.exception("A button press could not be handled")
            words = "That button did not work."
        self._call_soon("answerCallbackQuery", callback_query_id=query["id"], text=words[:200])

    def _call_soon(self, method: str, **params: Any) -> None:
        """Make a call that polling need not wait for, and whose failure changes nothing."""
        self.nursery.start_soon(courtesy, partial(self.api.call, method, **params))

    @property
    def _mark(self) -> str:
        return f"telegram:{self.requests.bot_id}:pieces"


def _has_id(update: object) -> bool:
    return isinstance(update, dict) and isinstance(update.get("update_id"), int)


def _key(message: Json) -> str:
    return f"{message['chat']['id']}:{message['message_id']}"
