"""Telegram as the rest of Enso sees it."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import trio
from attrs import evolve

from enso.core.place import Place
from enso.engine import Env
from enso.markdown.splitting import utf16
from enso.transports.attachments import with_files
from enso.transports.base import (
    Button,
    Health,
    Inbox,
    Incoming,
    Options,
    Prepared,
    Rejected,
    Upload,
)
from enso.transports.pace import Pace
from enso.transports.remote import Bot, Remote, is_question
from enso.transports.telegram.api import MAX_DOWNLOAD, Api, GroupMoved
from enso.transports.telegram.checkup import Checkup
from enso.transports.telegram.groups import Groups, is_group, locate_message, message_key
from enso.transports.telegram.poller import Poller
from enso.transports.telegram.render import MAX_CAPTION, MAX_TEXT, Part, render
from enso.transports.telegram.requests import Requests
from enso.transports.telegram.settings import TelegramSettings

BOT_RATE = 30  # Messages a second over all chats.
GROUP_RATE = 0.3  # A group takes about 20 messages a minute.
GENERAL_TOPIC = "1"  # Links give it this number, but a send must name none.
MAX_PHOTO = 10_000_000
_NO_PREVIEW = {"is_disabled": True}


class Telegram(Remote):
    name = "telegram"
    command_prefixes = "/!"
    max_upload = 50_000_000

    def __init__(self, settings: Callable[[], TelegramSettings], env: Env | None) -> None:
        self._overall = Pace(BOT_RATE, BOT_RATE)
        super().__init__(note_pace=self._overall)
        self.api = Api(settings, self.http)
        self._env = env
        self._groups = Groups(env)

    def chat_rate(self, channel: str) -> float:
        if is_group(channel):
            return GROUP_RATE
        return super().chat_rate(channel)

    def precedes(self, earlier: str, later: str) -> bool:
        earlier_chat, _, earlier_number = earlier.rpartition("/")
        later_chat, _, later_number = later.rpartition("/")
        if earlier_chat != later_chat:  # See `message_key`: the supergroup came after the group.
            return not earlier_chat
        return super().precedes(earlier_number, later_number)

    def link_to_chat(self, bot: Bot, code: str) -> str:
        return f"https://t.me/{bot.name}?start={code}"

    async def verify(self) -> Bot:
        me = await self.api.call("getMe")
        return Bot(str(me["id"]), me.get("username", ""))

    async def receive(self, inbox: Inbox) -> None:
        self.health = Health(False, "connecting")
        env = self._env
        bot_id = self.api.settings().bot_token.partition(":")[0]
        requests = Requests(self, self.api, self._groups, inbox, bot_id, is_pairing=env is None)
        async with trio.open_nursery() as nursery:
            if env is None:
                await _poll_for_pairing(
                    Poller(self, self.api, requests, None, lambda: None, nursery)
                )
            else:
                checkup = Checkup(self.api, self._groups, env, self.health.warnings)
                nursery.start_soon(checkup.run)
                await Poller(self, self.api, requests, env.db, checkup.look_again, nursery).run()

    async def resolve(self, place: Place) -> Place:
        return evolve(place, channel=await self._groups.known_as(place.channel))

    async def prepare(self, message: Incoming, uploads: Path, *, fresh: bool) -> Prepared:
        bare = Prepared(message.origin, message.context)
        return await with_files(bare, message.attachments, uploads, MAX_DOWNLOAD, self.api.download)

    def render(self, markdown: str) -> list[Part]:
        return render(markdown)

    def render_file(self, path: Path, caption: str) -> list[Upload | Part]:
        parts = render(caption)
        if len(parts) == 1 and utf16(parts[0].plain) <= MAX_CAPTION:
            return [Upload(path, parts[0])]
        return [Upload(path), *parts]

    def reserve(self, place: Place) -> float:
        return max(super().reserve(place), self._overall.reserve())

    async def _send(self, place: Place, part: Upload | Part, key: str, options: Options) -> str:
        params = _keyboard(options.buttons)
        if options.silent:
            params["disable_notification"] = True
        words: Part | None = part.caption if isinstance(part, Upload) else part
        try:
            return await self._send_as(place, part, words, **params)
        except Rejected as error:
            if not (words and words.entities and "bad request" in error.message.lower()):
                raise
            return await self._send_as(place, part, Part(words.plain, [], words.plain), **params)

    async def _send_as(
        self, place: Place, part: Upload | Part, words: Part | None, **params: Any
    ) -> str:
        if isinstance(part, Upload):
            if words:
                params |= {"caption": words.text, "caption_entities": words.entities}
            return await self._deliver(place, partial(self._upload, part.path, **params))
        assert words
        if words.entities:
            params["entities"] = words.entities
        return await self._message(place, words.text, **params)

    async def _upload(self, path: Path, **params: Any) -> Any:
        if path.suffix.lower() in (".jpg", ".jpeg", ".png") and path.stat().st_size <= MAX_PHOTO:
            with suppress(Rejected):  # Too tall or too wide for a photo, but fine as a document.
                return await self.api.upload("sendPhoto", "photo", path, **params)
        return await self.api.upload("sendDocument", "document", path, **params)

    async def _message(self, place: Place, text: str, **params: Any) -> str:
        # Telegram would fetch a previewed link, and a model can be talked into writing any link.
        params |= {"text": text, "link_preview_options": _NO_PREVIEW}
        return await self._deliver(place, partial(self.api.call, "sendMessage", **params))

    async def _deliver(self, place: Place, send: Callable[..., Awaitable[Any]]) -> str:
        """Send to the place's topic, following a group that has moved, and return the receipt.

        If the topic is gone, nothing is sent, since other people may read the main chat.
        """
        if place.thread not in ("", GENERAL_TOPIC):
            if not place.thread.isdecimal():
                raise Rejected(f"{place.thread[:40]!r} is not the number of a topic.")
            send = partial(send, message_thread_id=int(place.thread))
        chat = await self._groups.current_id(place.channel)
        try:
            sent = await send(chat_id=_chat_id(chat))
        except GroupMoved as moved:
            chat = moved.new_id
            await self._groups.record_move(place.channel, chat)
            sent = await send(chat_id=_chat_id(chat))
        return message_key(place.channel, chat, sent["message_id"])

    async def _post(self, place: Place, text: str, buttons: Sequence[Button]) -> str:
        if not is_question(buttons):  # It counts towards the rate of all chats together.
            self._overall.give_way()
        return await self._message(
            place,
            _clipped(text),
            disable_notification=not is_question(buttons),
            **_keyboard(buttons),
        )

    async def _edit(self, place: Place, note: str, text: str, buttons: Sequence[Button]) -> None:
        await self._edit_text(place, note, _clipped(text), **_keyboard(buttons))

    async def _replace(self, place: Place, receipt: str, part: Part) -> None:
        try:
            await self._edit_text(place, receipt, part.text, entities=part.entities)
        except Rejected:
            await self._edit_text(place, receipt, part.plain)

    async def _edit_text(self, place: Place, key: str, text: str, **params: Any) -> None:
        chat, message_id = locate_message(place.channel, key)
        try:
            with self._heeding(place):
                await self.api.call(
                    "editMessageText",
                    chat_id=_chat_id(chat),
                    message_id=message_id,
                    text=text,
                    link_preview_options=_NO_PREVIEW,
                    **params,
                )
        except Rejected as error:
            if "not modified" not in error.message:
                raise

    async def _delete(self, place: Place, note: str) -> None:
        chat, message_id = locate_message(place.channel, note)
        await self.api.call("deleteMessage", chat_id=_chat_id(chat), message_id=message_id)


async def _poll_for_pairing(poller: Poller) -> None:
    try:
        await poller.run()
    finally:  # No inbox would know the pairing code if it came again.
        with trio.move_on_after(5, shield=True):
            await poller.confirm()


def _chat_id(chat: str) -> int | str:
    if chat.removeprefix("-").isdecimal():
        return int(chat)
    return chat


def _clipped(text: str) -> str:
    if utf16(text) <= MAX_TEXT:
        return text
    return text[: MAX_TEXT // 2 - 1] + "…"


def _keyboard(buttons: Sequence[Button]) -> dict[str, Any]:
    if not buttons:
        return {}
    row = [{"text": button.label, "callback_data": button.data} for button in buttons]
    if len(row) > 3:  # Side by side, a phone would cut their labels short.
        return {"reply_markup": {"inline_keyboard": [[button] for button in row]}}
    return {"reply_markup": {"inline_keyboard": [row]}}
