"""Telegram, over the Bot API."""

import logging
from collections.abc import Sequence
from typing import Any

import httpx
import trio

from enso.config.file import ConfigSource
from enso.core.errors import EnsoError
from enso.core.place import DIRECT, Origin, Place
from enso.core.redact import redact
from enso.core.times import now
from enso.transports.base import Button, Health, Inbox, Incoming, Rejected, Transport, TryLater

LIMIT = 4096  # UTF-16 units.
POLL_SECONDS = 45
log = logging.getLogger(__name__)


class Telegram(Transport):
    name = "telegram"
    command_prefixes = "/!"

    def __init__(self, source: ConfigSource) -> None:
        super().__init__()
        self._source = source
        self._client = httpx.AsyncClient()

    async def receive(self, inbox: Inbox) -> None:
        offset, pause = 0, 1.0
        while True:
            try:
                wait = POLL_SECONDS if self.health.receiving else 0
                updates = await self._call(
                    "getUpdates", offset=offset, timeout=wait, allowed_updates=["message"]
                )
                self.health = Health(True, "polling", now())
                for update in updates:
                    if message := self._normalize(update.get("message", {})):
                        await inbox.accept(message)
                    offset = update["update_id"] + 1  # Asking for this confirms the update.
                pause = 1.0
            except EnsoError as error:
                log.warning("Telegram is not receiving: %s", error)
                self.health = Health(False, str(error), self.health.last_heard)
                await trio.sleep(pause)
                pause = min(pause * 2, 30)

    def _normalize(self, message: dict[str, Any]) -> Incoming | None:
        settings = self._source.current().transports.telegram
        match message:
            case {"chat": {"type": "private", "id": chat}, "from": sender, "text": text} if (
                settings and str(sender["id"]) in settings.allowed_users
            ):
                name = f"{sender.get('first_name', '')} {sender.get('last_name', '')}".strip()
                origin = Origin(self.name, str(sender["id"]), name, str(chat), DIRECT)
                bot = settings.bot_token.partition(":")[0]
                return Incoming(origin, bot, str(message["message_id"]), text)
        return None

    def render(self, markdown: str) -> list[str]:
        # No character takes more than two units.
        pieces = (markdown[at : at + LIMIT // 2] for at in range(0, len(markdown), LIMIT // 2))
        return [piece for piece in pieces if piece.strip()]

    async def send(self, place: Place, part: str) -> str:
        return str(
            (await self._call("sendMessage", chat_id=place.channel, text=part))["message_id"]
        )

    async def post_note(self, place: Place, text: str, buttons: Sequence[Button] = ()) -> str:
        sent = await self._call(
            "sendMessage", chat_id=place.channel, text=text, disable_notification=True
        )
        return str(sent["message_id"])

    async def edit_note(
        self, place: Place, note: str, text: str, buttons: Sequence[Button] = ()
    ) -> None:
        await self._call("editMessageText", chat_id=place.channel, message_id=int(note), text=text)

    async def delete_note(self, place: Place, note: str) -> None:
        await self._call("deleteMessage", chat_id=place.channel, message_id=int(note))

    async def _call(self, method: str, **params: Any) -> Any:
        if not (settings := self._source.current().transports.telegram):
            raise TryLater("Telegram is not configured.")
        url = f"{settings.api_url.rstrip('/')}/bot{settings.bot_token}/{method}"
        try:
            response = await self._client.post(
                url, json=params, timeout=params.get("timeout", 0) + 20
            )
            answer = response.json()
        except (httpx.HTTPError, ValueError) as error:
            raise TryLater(redact(f"Telegram cannot be reached ({error!r}).")) from None
        if answer.get("ok"):
            return answer["result"]
        reason = redact(f"Telegram answered: {answer.get('description')}")
        if response.status_code in (400, 403):
            raise Rejected(reason)
        raise TryLater(reason, answer.get("parameters", {}).get("retry_after"))
