"""What Enso remembers of Telegram's groups: their topics' names, and the ids they have moved to.

A group that becomes a supergroup gets a new id. Enso goes on calling it by the old one, so its
binding, sessions, queued messages and every job that reports there need no change.
"""

import json
import logging
from collections.abc import Collection

from enso.core.text import one_line, well_formed
from enso.engine import Env
from enso.store.marks import get_mark, set_mark
from enso.transports.base import Rejected
from enso.transports.telegram.api import Api, GroupMoved

_MOVES = "telegram:moves"
log = logging.getLogger(__name__)


def is_group(chat: str) -> bool:
    return chat.startswith("-")


class Groups:
    """Without an `env` it remembers nothing."""

    def __init__(self, env: Env | None) -> None:
        self._env = env
        self._moves: dict[str, str] | None = None  # New ids by old ones.

    def is_bound(self, chat: str) -> bool:
        return f"telegram:{chat}" in self._bindings()

    def bound(self) -> set[str]:
        chats = (key.removeprefix("telegram:") for key in self._bindings())
        return set(filter(is_group, chats))

    async def current_id(self, chat: str) -> str:
        """The id by which Telegram now knows a chat."""
        if not is_group(chat):
            return chat
        return (await self._load_moves()).get(chat, chat)

    async def known_as(self, chat: str) -> str:
        """The id by which Enso knows a chat. Binding the new id makes it count instead."""
        if is_group(chat) and not self.is_bound(chat):
            for old_id, new_id in (await self._load_moves()).items():
                if new_id == chat and self.is_bound(old_id):
                    return old_id
        return chat

    async def find_moves(self, api: Api) -> None:
        """Ask whether any bound group has moved. The notice is lost if Enso is away for a day."""
        for chat in sorted(self.bound()):
            if chat in await self._load_moves():
                continue
            try:  # Unlike `getChatMember` for the bot itself, this fails in a group that has.
                await api.call("getChatAdministrators", chat_id=int(chat))
            except GroupMoved as moved:
                await self.record_move(chat, moved.new_id)
            except Rejected:
                continue  # The checkup says what is wrong there.

    async def record_move(self, old_id: str, new_id: str) -> None:
        moves = await self._load_moves()
        if moves.get(old_id) != new_id:
            log.info("The Telegram group %s has become the supergroup %s", old_id, new_id)
            moves[old_id] = new_id
        if self._env:
            await self._env.db.write(set_mark, _MOVES, json.dumps(moves))

    async def topic_name(self, chat: str, topic: str) -> str:
        if self._env is None:
            return ""
        return await self._env.db.read(get_mark, _topic_mark(chat, topic)) or ""

    async def name_topic(self, chat: str, topic: str, name: str) -> None:
        """No method lists a chat's topics, so their names are kept from the notices."""
        if self._env:
            name = one_line(well_formed(name), 128)
            await self._env.db.write(set_mark, _topic_mark(chat, topic), name)

    def _bindings(self) -> Collection[str]:
        if self._env is None:
            return ()
        return self._env.config.bindings

    async def _load_moves(self) -> dict[str, str]:
        if self._moves is None:
            saved = await self._env.db.read(get_mark, _MOVES) if self._env else None
            if self._moves is None:  # Another task may have loaded them, and added to them.
                self._moves = json.loads(saved or "{}")
        return self._moves


def message_key(known_as: str, current_id: str, message_id: object) -> str:
    """A message's id for Enso. A supergroup numbers its messages anew, so there it says where."""
    if known_as == current_id:
        return str(message_id)
    return f"{current_id}/{message_id}"


def locate_message(known_as: str, key: str) -> tuple[str, int]:
    """The chat and the number of the message that has this `message_key`."""
    chat, _, number = key.rpartition("/")
    return chat or known_as, int(number)


def _topic_mark(chat: str, topic: str) -> str:
    return f"telegram:topic:{chat}:{topic}"
