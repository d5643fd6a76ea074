"""Calling Discord's HTTP API within its rates, and sorting its failures."""

import json
import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import trio
from attrs import Factory, define

from enso.core.redact import redact
from enso.transports.base import BadToken, Rejected, TryLater, platform_time
from enso.transports.discord.settings import DiscordSettings
from enso.transports.http import Http, Response, answer_of, retry_after
from enso.transports.pace import Pace

Json = dict[str, Any]

PAGE = 100
NO_PREVIEWS = 1 << 2
SHORT_WAIT = 5.0  # A call waits this long for its rate. A longer wait is left to the caller.
UNKNOWN_CHANNEL = 10003
UNKNOWN_MESSAGE = 10008
THREAD_EXISTS = 160004
BAD_TOKEN = (
    "Discord refused the bot token. Reset it on the application's Bot page, and set "
    "transports.discord.bot_token."
)
_EPOCH_MS = 1_420_070_400_000
# Discord requires this form, with the address and the version of the library that calls it.
_USER_AGENT = f"DiscordBot (https://www.python-httpx.org, {httpx.__version__}) Enso"
_EVERY_ROUTE = "*"
_MESSAGE_ID = re.compile(r"(?<=/messages/)\d+")
_HINTS = {
    50001: "Add the bot to that server, and let it view the channel.",
    50013: "Give the bot's role that permission in the channel.",
    50007: "The person must share a server with the bot and allow direct messages from it.",
    50278: "The person must share a server with the bot.",
}


class Refused(Rejected):
    """Discord will never take this call. `reason_code` is its number for the reason."""

    def __init__(self, reason: str, reason_code: int) -> None:
        super().__init__(reason)
        self.reason_code = reason_code


def first_id_at(unix_time: float) -> int:
    """The lowest id that something made at this time can have. Ids rise with time."""
    return max(0, int(unix_time * 1000) - _EPOCH_MS) << 22


def time_of(id: str) -> datetime | None:
    """When the thing with this id was made."""
    return platform_time((int(id) >> 22) + _EPOCH_MS)


def without_previews(body: Json) -> Json:
    """A message's fields, with the flag that keeps Discord from fetching the links in its text.

    A model can be talked into writing any link. The flag would also hide the message's own embed,
    but the text beside an embed is always Enso's.
    """
    return body | {"flags": 0 if body.get("embeds") else NO_PREVIEWS}


def has_id(value: object) -> bool:
    match value:
        case {"id": str(id)}:
            return id.isdecimal()
    return False


@define
class Api:
    """Discord bans an address that is refused too often, so no call is made that is sure to be."""

    settings: Callable[[], DiscordSettings]
    http: Http
    _pace: Pace = Factory(lambda: Pace(40, 10))  # Discord allows 50 calls in any second.
    _closed_until: dict[str, float] = Factory(dict)  # By route.
    _refused: DiscordSettings | None = None

    async def get(self, path: str, **query: str | int) -> Any:
        return await self._call("GET", path, partial(self.http.call, "GET", params=query))

    async def call(self, method: str, path: str, body: object = None) -> Any:
        return await self._call(method, path, partial(self.http.call, method, json=body))

    async def upload(self, path: str, body: Json, file: Path) -> Any:
        body = body | {"attachments": [{"id": 0, "filename": file.name}]}
        with file.open("rb") as opened:
            data = {"payload_json": json.dumps(body)}
            send = partial(self.http.upload, data=data, files={"files[0]": (file.name, opened)})
            return await self._call("POST", path, send)

    async def messages(self, channel: str, **query: str | int) -> list[Json]:
        """One page of a channel's history, oldest first."""
        page = await self.get(f"/channels/{channel}/messages", **query)
        if not isinstance(page, list):
            raise TryLater("Discord's answer is not a list of messages.")
        return sorted(filter(has_id, page), key=lambda message: int(message["id"]))

    async def messages_after(self, channel: str, mark: int) -> AsyncGenerator[Json, None]:
        """Every message after the one with this id, oldest first."""
        while True:
            page = await self.messages(channel, after=mark, limit=PAGE)
            for message in page:
                yield message
            if len(page) < PAGE:
                return
            mark = int(page[-1]["id"])

    async def archived_threads(self, channel: str, since: int) -> list[Json]:
        """The public threads that were archived after the time of this id, and perhaps more."""
        path = f"/channels/{channel}/threads/archived/public"
        page = await self.get(path, limit=PAGE)
        threads: list[Json] = page["threads"]
        while page["has_more"] and page["threads"]:
            before = threads[-1]["thread_metadata"]["archive_timestamp"]
            if first_id_at(datetime.fromisoformat(before).timestamp()) < since:
                break
            page = await self.get(path, limit=PAGE, before=before)
            threads += page["threads"]
        return threads

    async def archived_private_threads(self, channel: str) -> list[Json]:
        """Those that the bot has been added to."""
        path = f"/channels/{channel}/users/@me/threads/archived/private"
        page = await self.get(path, limit=PAGE)
        threads: list[Json] = page["threads"]
        while page["has_more"] and page["threads"]:
            page = await self.get(path, limit=PAGE, before=threads[-1]["id"])
            threads += page["threads"]
        return threads

    async def _call(self, method: str, path: str, send: Callable[..., Awaitable[Response]]) -> Any:
        settings = self.settings()
        if settings == self._refused:
            raise BadToken(BAD_TOKEN)
        route = f"{method} {_MESSAGE_ID.sub('', path)}"
        await self._wait_for(route)
        headers = {"Authorization": f"Bot {settings.bot_token}", "User-Agent": _USER_AGENT}
        response = await send(settings.api_url.rstrip("/") + path, headers=headers)
        self._note_rates(route, response)
        # An interaction's address holds a token of its own, which lapses.
        if response.status_code == 401 and not path.startswith(("/interactions", "/webhooks")):
            self._refused = settings
            raise BadToken(BAD_TOKEN)
        return _result(response)

    async def _wait_for(self, route: str) -> None:
        opens_at = max(self._closed_until.get(each, 0.0) for each in (route, _EVERY_ROUTE))
        wait = opens_at - trio.current_time()
        if wait > SHORT_WAIT:
            raise TryLater("Discord asked for a pause.", wait)
        await trio.sleep(max(wait, self._pace.reserve()))

    def _note_rates(self, route: str, response: Response) -> None:
        if response.status_code == 429:
            seconds = _pause_asked(response)
            if answer_of(response).get("global"):
                route = _EVERY_ROUTE
        elif response.headers.get("x-ratelimit-remaining") == "0":
            seconds = retry_after(response, "x-ratelimit-reset-after")
        else:
            return
        now = trio.current_time()
        self._closed_until = {each: at for each, at in self._closed_until.items() if at > now}
        self._closed_until[route] = now + (seconds or 0)


def _pause_asked(response: Response) -> float | None:
    match answer_of(response):
        case {"retry_after": int(seconds) | float(seconds)} if seconds > 0:
            return seconds
    return retry_after(response)


def _result(response: Response) -> Any:
    status = response.status_code
    if status == 204:
        return None
    if response.is_success:
        try:
            return response.json()
        except (ValueError, RecursionError):
            raise TryLater("Discord's answer is not JSON. Check api_url.") from None
    match answer_of(response):
        # Only an error with a code is Discord's own word. Any other may be a proxy's.
        case {"code": int(code), "message": str(message)} if status in (400, 403, 404, 413):
            reason = f"Discord answered: {message.rstrip('.')} ({code}). {_HINTS.get(code, '')}"
            raise Refused(redact(reason.strip()), code)
    if status == 413:
        raise Rejected("Discord answered that it is too large.")
    raise TryLater(f"Discord answered with HTTP {status}.", _pause_asked(response))
