"""Long polling. Asking for an offset confirms all before it, so it passes only what is stored."""

import json
import logging
import re
from functools import partial
from typing import Any

import trio
from attrs import Factory, define, evolve

from actors import ActorError
from enso.core.errors import EnsoError
from enso.store import Database
from enso.store.marks import get_mark, set_mark
from enso.transports.base import Inbox, Incoming, Press, TryLater
from enso.transports.content import NOT_TAKEN
from enso.transports.menu import MENU
from enso.transports.pace import Backoff
from enso.transports.remote import NOT_ALLOWED, Remote, courtesy
from enso.transports.telegram import inbound
from enso.transports.telegram.api import Api, Json

POLL_SECONDS = 45
GATHER_SECONDS = 1.0  # Over half a second, within which a repeated offset gets one update only.
REMEMBERED = 300
_ADDRESSED = re.compile(r"(/\w+)@(\w+)")
log = logging.getLogger(__name__)


@define
class Group:
    """Updates that are handled as one: the pieces of a message, or any other update alone."""

    updates: list[Json]
    pieces: list[Json] = Factory(list)  # Empty unless these are an allowed person's messages.
    may_grow: bool = False

    @property
    def ids(self) -> set[int]:
        return {update["update_id"] for update in self.updates}


@define
class Poller:
    """Hands updates to the inbox. Without a database it is pairing, and so hears everyone."""

    transport: Remote
    api: Api
    inbox: Inbox
    db: Database | None
    bot: str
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
                menu = [{"command": name, "description": text} for name, text in MENU.items()]
                self._call_soon("setMyCommands", commands=menu)

    async def confirm(self) -> None:
        """Tell Telegram what was handled, which otherwise only the next poll does."""
        if self._offset:
            await courtesy(partial(self._updates, 0))

    async def _updates(self, wait: int) -> list[Json]:
        kinds = ["message", "callback_query"]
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
        for group in self._groups([u for u in updates if u["update_id"] not in self._done]):
            if group.may_grow and not group.ids <= self._gathering:
                held |= group.ids  # It has grown since the last poll, so more may be on the way.
            else:
                await self._handle_while_looking_ahead(group)
                self._done |= group.ids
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

    def _groups(self, updates: list[Json]) -> list[Group]:
        groups: list[Group] = []
        newest: dict[int, Group] = {}  # By chat.
        for update in updates:
            message = update.get("message", {})
            if not self._is_welcome(message):
                groups.append(Group([update]))
                continue
            chat = message["chat"]["id"]
            if chat in newest and self._belongs(newest[chat].pieces, message):
                newest[chat].updates.append(update)
                newest[chat].pieces.append(message)
            else:
                newest[chat] = Group([update], [message])
                groups.append(newest[chat])
        for group in newest.values():
            group.may_grow = inbound.may_continue(group.pieces[-1])
        return groups

    def _belongs(self, pieces: list[Json], later: Json) -> bool:
        earlier_head = self._heads.get(_key(pieces[-1]))
        later_head = self._heads.get(_key(later))
        if earlier_head or later_head:
            return earlier_head == later_head
        return inbound.continues(pieces, later)

    def _is_welcome(self, message: object) -> bool:
        match message:
            case {
                "message_id": int(),
                "chat": {"type": "private", "id": int()},
                "from": {"id": int(user)},
            }:
                return self._allows(user)
        return False

    def _allows(self, user: object) -> bool:
        return not self.db or str(user) in self.api.settings().allowed_users

    async def _handle_while_looking_ahead(self, group: Group) -> None:
        """If the database is locked, the `stop` that would free it may be waiting behind this."""
        looking = trio.CancelScope()
        self.nursery.start_soon(self._look_ahead, looking, max(group.ids))
        try:
            await self._handle(group)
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
                            await self._preview(update)
                except Exception as error:
                    log.debug("Looking ahead failed: %r", error)

    async def _preview(self, update: Json) -> None:
        piece = update.get("message", {})
        if self._is_welcome(piece):
            message = inbound.incoming([piece], self.bot, str(piece["message_id"]))
            if message:
                await self.inbox.preview(message)

    async def _handle(self, group: Group) -> None:
        """Raises only if the message cannot be stored for now, so that it is polled for again."""
        update = group.updates[0]
        try:
            if group.pieces:
                await self._accept(list({_key(piece): piece for piece in group.pieces}.values()))
            elif "callback_query" in update:
                await self._press(update["callback_query"])
            else:
                log.info("Update %s is not an allowed person's message", update["update_id"])
        except (EnsoError, ActorError):
            raise
        except Exception:
            log.exception("Update %s could not be handled and was skipped", update["update_id"])
            if group.pieces:
                chat = group.pieces[0]["chat"]["id"]
                self._call_soon("sendMessage", chat_id=chat, text=NOT_TAKEN)

    async def _accept(self, pieces: list[Json]) -> None:
        message = inbound.incoming(pieces, self.bot, await self._head_of(pieces))
        if message:
            message = await self._as_command(message)
        if message:
            self.transport.paces[message.origin.channel].owe()
            await self.inbox.accept(message)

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

    async def _as_command(self, message: Incoming) -> Incoming | None:
        """Turn Telegram's forms of a command into Enso's. One for another bot gives None."""
        if message.text == "/start" and self.db:  # What the app sends when a chat is first opened.
            return evolve(message, text="/help")
        addressed = _ADDRESSED.match(message.text)
        if not addressed:
            return message
        me = await self.transport.verify()
        if addressed[2].lower() != me.name.lower():
            return None
        return evolve(message, text=addressed[1] + message.text[addressed.end() :])

    async def _press(self, query: Json) -> None:
        try:
            words = await self._answer_to_press(query)
        except Exception:
            log.exception("A button press could not be handled")
            words = "That button did not work."
        self._call_soon("answerCallbackQuery", callback_query_id=query["id"], text=words[:200])

    async def _answer_to_press(self, query: Json) -> str:
        sender = query["from"]
        if not self._allows(sender["id"]):
            return NOT_ALLOWED
        chat = query.get("message", {}).get("chat", sender)
        return await self.inbox.press(Press(inbound.origin_of(sender, chat), query.get("data", "")))

    def _call_soon(self, method: str, **params: Any) -> None:
        """Make a call that polling need not wait for, and whose failure changes nothing."""
        self.nursery.start_soon(courtesy, partial(self.api.call, method, **params))

    @property
    def _mark(self) -> str:
        return f"telegram:{self.bot}:pieces"


def _has_id(update: object) -> bool:
    return isinstance(update, dict) and isinstance(update.get("update_id"), int)


def _key(message: Json) -> str:
    return f"{message['chat']['id']}:{message['message_id']}"
