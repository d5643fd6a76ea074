"""Long polling. Asking for an offset confirms all before it, so it passes only what is stored."""

import json
import logging
import re
from functools import partial
from typing import TYPE_CHECKING, Any

import trio
from attrs import Factory, define, evolve

from actors import ActorError
from enso.core.errors import EnsoError
from enso.store import Database
from enso.store.marks import get_mark, set_mark
from enso.transports.base import Inbox, Incoming, Press
from enso.transports.pace import Backoff
from enso.transports.remote import NOT_ALLOWED, courtesy
from enso.transports.telegram import inbound

if TYPE_CHECKING:
    from enso.transports.telegram.transport import Telegram

Update = dict[str, Any]

POLL_SECONDS = 45
GATHER_SECONDS = 1.0  # Over half a second, within which a repeated offset gets one update only.
REMEMBERED = 300
MENU = {
    "stop": "Stop the turn and drop the queue",
    "new": "Start a fresh session",
    "status": "Show the workspace, agent and queue",
    "model": "List or choose the agent",
    "usage": "Show tokens and cost",
    "retry": "Run an interrupted turn again",
    "restart": "Restart Enso",
    "help": "List the commands",
}
_ADDRESSED = re.compile(r"(/\w+)@(\w+)")
log = logging.getLogger(__name__)


@define
class Poller:
    """Without a database it is pairing: it hears everyone and remembers nothing."""

    telegram: "Telegram"
    inbox: Inbox
    db: Database | None
    bot: str
    nursery: trio.Nursery
    _offset: int = 0
    _done: set[int] = Factory(set)  # Handled, but behind an update that is still gathering.
    _gathering: set[int] = Factory(set)
    # The first message of each piece's album or paste. It is saved before the message is, so
    # that whichever pieces come again after a kill are known for what they were.
    _heads: dict[str, str] = Factory(dict)

    async def run(self) -> None:
        if self.db:
            saved = await self.db.read(get_mark, self._mark)
            self._heads = json.loads(saved or "{}")
        backoff, wait, announced = Backoff(), 0, False
        while True:
            try:
                await self._poll(0 if self._gathering else wait)
            except (EnsoError, ActorError) as error:
                self.telegram.lost(error)
                await trio.sleep(backoff.after(error))
                wait = 0  # An immediate answer tells at once that the outage is over.
                continue
            if wait:  # Two pollers knock out each other's waiting polls, never the quick ones.
                backoff.reset()
            wait = POLL_SECONDS
            if self.db and not announced:
                announced = True
                menu = [{"command": name, "description": text} for name, text in MENU.items()]
                self._aside("setMyCommands", commands=menu)

    async def confirm(self) -> None:
        """Tell Telegram what was handled, which otherwise only the next poll does."""
        if self._offset:
            await courtesy(partial(self._updates, 0))

    async def _updates(self, wait: int) -> list[Update]:
        kinds = ["message", "callback_query"]
        updates: list[Update] = await self.telegram.api.call(
            "getUpdates", offset=self._offset, timeout=wait, allowed_updates=kinds
        )
        return updates

    async def _poll(self, wait: int) -> None:
        asked_at = trio.current_time()
        updates = await self._updates(wait)
        self.telegram.heard("polling")
        held: set[int] = set()
        for group, is_open in self._groups(
            [u for u in updates if u["update_id"] not in self._done]
        ):
            ids = {update["update_id"] for update in group}
            if is_open and not ids <= self._gathering:
                held |= ids  # It has grown since the last poll, so more may be on the way.
            else:
                await self._handle(group)
                self._done |= ids
                self._advance(updates)
        self._advance(updates)
        self._done = {id for id in self._done if id >= self._offset}
        self._gathering = held
        if held:
            await trio.sleep(GATHER_SECONDS)
        elif wait and not updates:
            await trio.sleep_until(asked_at + 0.1)  # Some proxies never hold a poll.

    def _advance(self, updates: list[Update]) -> None:
        for update in updates:
            if update["update_id"] not in self._done:
                return
            self._offset = update["update_id"] + 1

    def _groups(self, updates: list[Update]) -> list[tuple[list[Update], bool]]:
        """The updates of each message, and whether that message may have pieces yet to come."""
        groups: list[list[Update]] = []
        latest: dict[int, int] = {}  # The index of each chat's newest group.
        for update in updates:
            if self._is_welcome(message := update.get("message", {})):
                at = latest.get(chat := message["chat"]["id"])
                if at is not None and self._belongs(groups[at][-1]["message"], message):
                    groups[at].append(update)
                    continue
                latest[chat] = len(groups)
            groups.append([update])
        unended = {at for at in latest.values() if inbound.may_continue(groups[at][-1]["message"])}
        return [(group, at in unended) for at, group in enumerate(groups)]

    def _belongs(self, earlier: inbound.Message, later: inbound.Message) -> bool:
        heads = self._heads.get(_key(earlier)), self._heads.get(_key(later))
        return heads[0] == heads[1] if any(heads) else inbound.continues(earlier, later)

    def _is_welcome(self, message: inbound.Message) -> bool:
        match message:
            case {"chat": {"type": "private", "id": _}, "from": {"id": user}, "message_id": _}:
                return self._allows(user)
        return False

    def _allows(self, user: object) -> bool:
        return not self.db or str(user) in self.telegram.api.settings().allowed_users

    async def _handle(self, group: list[Update]) -> None:
        try:
            if "callback_query" in group[0]:
                await self._press(group[0]["callback_query"])
            elif self._is_welcome(group[0].get("message", {})):
                await self._accept(list({_key(u["message"]): u["message"] for u in group}.values()))
        except (KeyError, TypeError, AttributeError):
            log.exception("Update %s has an unknown shape and was skipped", group[0]["update_id"])

    async def _accept(self, pieces: list[inbound.Message]) -> None:
        head = self._heads.get(_key(pieces[0]), str(pieces[0]["message_id"]))
        if self.db and inbound.may_continue(pieces[0]):
            heads = self._heads | {_key(piece): head for piece in pieces}
            heads = dict(list(heads.items())[-REMEMBERED:])
            await self.db.write(set_mark, self._mark, json.dumps(heads))
            self._heads = heads
        message = inbound.incoming(pieces, self.bot, head)
        if message and (message := await self._as_command(message)):
            self.telegram.paces[message.origin.channel].owe()
            await self.inbox.accept(message)

    async def _as_command(self, message: Incoming) -> Incoming | None:
        if message.text == "/start" and self.db:  # What the app sends when a chat is first opened.
            return evolve(message, text="/help")
        if not (addressed := _ADDRESSED.match(message.text)):
            return message
        if addressed[2].lower() != (await self.telegram.verify()).name.lower():
            return None
        return evolve(message, text=addressed[1] + message.text[addressed.end() :])

    async def _press(self, query: dict[str, Any]) -> None:
        words = NOT_ALLOWED
        if self._allows(query["from"]["id"]):
            origin = inbound.origin_of(
                query["from"], query.get("message", {}).get("chat", query["from"])
            )
            words = await self.inbox.press(Press(origin, query.get("data", "")))
        self._aside("answerCallbackQuery", callback_query_id=query["id"], text=words[:200])

    def _aside(self, method: str, **params: Any) -> None:
        self.nursery.start_soon(courtesy, partial(self.telegram.api.call, method, **params))

    @property
    def _mark(self) -> str:
        return f"telegram:{self.bot}:pieces"


def _key(message: inbound.Message) -> str:
    return f"{message['chat']['id']}:{message['message_id']}"
