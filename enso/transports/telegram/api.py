"""Calling the Bot API, and sorting its failures into those that pass and those that do not."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from attrs import frozen

from enso.core.redact import redact
from enso.transports.attachments import save
from enso.transports.base import Attachment, Rejected, TryLater
from enso.transports.http import Http, Response, answer_of, check_status, retry_after
from enso.transports.telegram.settings import TelegramSettings

Json = dict[str, Any]

MAX_DOWNLOAD = 20 * 1024 * 1024
_HINTS = {
    "unauthorized": "Check the bot token; @BotFather can show it again.",
    "other getupdates": "Another program is using this bot. Stop it, or give Enso its own bot.",
    "webhook": "The bot has a webhook. Remove it if it is yours, or give Enso its own bot.",
    "chat not found": "The person must first send the bot a message, or add it to the group.",
    "thread not found": "That topic has been deleted, or never existed.",
    "topic_closed": "Reopen the topic.",
    "kicked": "Add the bot to the group again.",
}


class GroupMoved(Rejected):
    """The group has become a supergroup, which has another id."""

    def __init__(self, reason: str, new_id: str) -> None:
        super().__init__(reason)
        self.new_id = new_id


@frozen
class Api:
    settings: Callable[[], TelegramSettings]
    http: Http

    async def call(self, method: str, **params: Any) -> Any:
        held = params.get("timeout", 0)
        return _result(await self.http.post(self._url("", method), json=params, held=held))

    async def upload(self, method: str, field: str, path: Path, **params: Any) -> Any:
        data = {name: _field(value) for name, value in params.items()}
        with path.open("rb") as file:
            files = {field: (path.name, file)}
            return _result(await self.http.upload(self._url("", method), data=data, files=files))

    async def download(self, attachment: Attachment, path: Path) -> None:
        match await self.call("getFile", file_id=attachment.ref):
            case {"file_path": str(file_path)} if file_path:
                url = self._url("file/", file_path)
            case _:
                raise Rejected("Telegram did not say where it is.")
        async with self.http.download(url, {}) as response:
            check_status(response)
            await save(response, path, MAX_DOWNLOAD)

    def _url(self, kind: str, path: str) -> str:
        settings = self.settings()
        return f"{settings.api_url.rstrip('/')}/{kind}bot{settings.bot_token}/{path}"


def _field(value: object) -> str:
    """A value in a multipart form, where anything but text is written as JSON."""
    if isinstance(value, str):
        return value
    return json.dumps(value)


def _result(response: Response) -> Any:
    answer = answer_of(response)
    if answer.get("ok"):
        return answer.get("result")
    description = str(answer.get("description") or f"HTTP {response.status_code}")
    hint = next((hint for clue, hint in _HINTS.items() if clue in description.lower()), "")
    reason = redact(f"Telegram answered: {description}. {hint}".strip())
    match answer:
        case {"parameters": {"migrate_to_chat_id": int(new_id)}}:
            raise GroupMoved(reason, str(new_id))
    # A bad token is not the message's fault, and a proxy's 403 page is not Telegram's word.
    if (answer and response.status_code in (400, 403)) or response.status_code == 413:
        raise Rejected(reason)
    match answer:
        case {"parameters": {"retry_after": int(seconds) | float(seconds)}} if seconds > 0:
            raise TryLater(reason, seconds)
    raise TryLater(reason, retry_after(response))
