"""Names for ids and ids for names, cached in cache/slack.json."""

import logging
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import trio
from attrs import Factory, define, frozen

from enso.core.documents import parse_json, structure, to_json
from enso.core.errors import EnsoError
from enso.core.files import read_text, write_atomic
from enso.core.text import well_formed
from enso.transports.base import Rejected
from enso.transports.slack.api import Api, Json

FRESH_SECONDS = 24 * 3600
ASK_AGAIN_SECONDS = 300
MAX_CACHE = 64 * 1024 * 1024
_ID = re.compile(r"[CDGUW][A-Z0-9]+")
log = logging.getLogger(__name__)


@frozen
class Entry:
    """A person or a channel."""

    id: str
    name: str
    also: list[str] = Factory(list)  # A person's handle, display name and email.
    checked: float = 0


@frozen
class Cache:
    users: dict[str, Entry] = Factory(dict)
    channels: dict[str, Entry] = Factory(dict)


@define(slots=False)
class Directory:
    api: Api
    path: Path
    _asked: dict[str, float] = Factory(dict)
    _dms: dict[str, str] = Factory(dict)
    _humans: dict[str, bool] = Factory(dict)

    @cached_property
    def cache(self) -> Cache:
        try:
            return structure(parse_json(read_text(self.path, MAX_CACHE), ""), Cache, "")
        except EnsoError:
            return Cache()

    def name_of(self, id: str) -> str:
        entry = self._table(id).get(id)
        if entry is None:
            return ""
        return entry.name

    async def learn(self, ids: Iterable[str], seconds: float) -> None:
        """Look up those that are unknown or stale. A name is never worth failing a message for."""
        wanted = [id for id in dict.fromkeys(ids) if self._is_due(id)]
        if not wanted:
            return
        with trio.move_on_after(seconds):
            for id in wanted:
                await self._learn(id)
        await self._save()

    async def is_human(self, user: str) -> bool:
        """Whether a user is a person and not an app. Raises TryLater if Slack cannot say now."""
        if user not in self._humans:
            try:
                answer = await self.api.call("users.info", user=user)
            except Rejected as error:
                log.info("%s is taken for an app: %s", user, error)
                return False
            about = answer.get("user")
            self._humans[user] = isinstance(about, dict) and not about.get("is_bot")
        return self._humans[user]

    async def refresh(self) -> Cache:
        users = await self.api.pages("users.list", "members")
        channels = await self.api.pages(
            "conversations.list",
            "channels",
            types="public_channel,private_channel",
            exclude_archived=True,
        )
        self.cache = Cache(
            {user["id"]: _user(user) for user in users if not user.get("deleted")},
            {channel["id"]: _channel(channel) for channel in channels},
        )
        await self._save()
        return self.cache

    async def search(self, query: str, *, people: bool) -> list[Entry]:
        """Exact matches if there are any, else partial ones. A miss refreshes the cache."""
        wanted = query.strip().lstrip("@#").casefold()

        def candidates() -> Iterable[Entry]:
            if people:
                return self.cache.users.values()
            return self.cache.channels.values()

        if not any(wanted in _names(entry) for entry in candidates()):
            await self.refresh()
        exact = [entry for entry in candidates() if wanted in _names(entry)]
        return exact or [entry for entry in candidates() if wanted in "\n".join(_names(entry))]

    async def resolve(self, name: str, *, person: bool = False) -> str:
        """The id of `#channel`, `@person` or an id. A guess would send to the wrong place."""
        if _ID.fullmatch(name):
            return name
        people = person or name.startswith("@")
        found = await self.search(name, people=people)
        if len(found) == 1 and name.lstrip("@#").casefold() in _names(found[0]):
            return found[0].id
        near = ", ".join(f"{entry.name} ({entry.id})" for entry in found[:10])
        raise EnsoError(
            f"No one Slack {'user' if people else 'channel'} is named {name}.",
            hint=f"Use an id. These are near: {near}" if near else "",
        )

    async def channel_for(self, id: str) -> str:
        """A channel's own id, or that of the direct messages with a person."""
        if not _is_person(id):
            return id
        if id not in self._dms:
            match await self.api.call("conversations.open", users=id):
                case {"channel": {"id": channel}}:
                    self._dms[id] = channel
                case _:
                    raise Rejected(f"Slack opened no conversation with {id}.")
        return self._dms[id]

    def _table(self, id: str) -> dict[str, Entry]:
        if _is_person(id):
            return self.cache.users
        return self.cache.channels

    def _is_due(self, id: str) -> bool:
        if not _ID.fullmatch(id):
            return False
        entry = self._table(id).get(id)
        at = time.time()
        stale = entry is None or at - entry.checked > FRESH_SECONDS
        return stale and at - self._asked.get(id, 0) > ASK_AGAIN_SECONDS

    async def _learn(self, id: str) -> None:
        try:
            if _is_person(id):
                self.cache.users[id] = _user((await self.api.call("users.info", user=id))["user"])
            else:
                info = await self.api.call("conversations.info", channel=id)
                self.cache.channels[id] = _channel(info["channel"])
        except (EnsoError, KeyError, TypeError, AttributeError) as error:
            self._asked[id] = time.time()
            log.info("No name for %s: %s", id, error)

    async def _save(self) -> None:
        copy = Cache(dict(self.cache.users), dict(self.cache.channels))
        with suppress(OSError):
            await trio.to_thread.run_sync(lambda: write_atomic(self.path, to_json(copy), 0o600))


def _is_person(id: str) -> bool:
    return id.startswith(("U", "W"))


def _names(entry: Entry) -> list[str]:
    """All that an entry can be called, without regard to case."""
    return [name.casefold() for name in (entry.id, entry.name, *entry.also)]


def _user(user: Json) -> Entry:
    profile = user.get("profile", {})
    known = (user.get("real_name") or profile.get("real_name"), profile.get("display_name"))
    names = [
        well_formed(n) for n in dict.fromkeys((*known, user.get("name"), profile.get("email"))) if n
    ]
    name, *also = names or [""]
    return Entry(user["id"], name, also, time.time())


def _channel(channel: Json) -> Entry:
    return Entry(channel["id"], well_formed(channel.get("name", "")), [], time.time())
