"""Discord as the rest of Enso sees it."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from attrs import evolve

from enso.core.errors import EnsoError
from enso.core.files import sha256
from enso.core.place import Origin, Place
from enso.engine import Env
from enso.home.paths import Home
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
from enso.transports.content import lines
from enso.transports.discord import files
from enso.transports.discord.api import (
    UNKNOWN_MESSAGE,
    Api,
    Json,
    Refused,
    first_id_at,
    without_previews,
)
from enso.transports.discord.context import ThreadContext
from enso.transports.discord.directory import Directory
from enso.transports.discord.inbound import Audience
from enso.transports.discord.render import NO_PINGS, as_note, render
from enso.transports.discord.settings import DiscordSettings
from enso.transports.pace import Pace
from enso.transports.remote import Bot, Remote, is_question

CONTRACT = """\
[Formatting for Discord]
Write ordinary Markdown; Enso converts it. A message holds 2,000 characters, and a longer answer \
is split. Keep tables narrow. Only http and https links can be clicked, so name a local file by \
its workspace-relative path in inline code, such as `drafts/report.md`, and send the file itself \
with `enso message attach`. <@USERID> shows a person's name, but nothing you write pings anyone."""
# To view channels and their history, send, react, embed, attach, and start and answer in threads.
INVITE = "https://discord.com/oauth2/authorize?client_id={}&scope=bot&permissions=309237763136"
SILENT = 1 << 12
MAX_NONCE = 25
MAX_LABEL = 80
BUTTONS_IN_A_ROW = 5
_MAY_READ_CONTENT = 1 << 18 | 1 << 19  # An application's flags, with and without verification.
log = logging.getLogger(__name__)


class Discord(Remote):
    """Without an `env` it is pairing: it hears everyone and remembers nothing."""

    name = "discord"
    command_prefixes = "!/"
    contract = CONTRACT
    max_upload = files.MAX_UPLOAD

    def __init__(
        self, settings: Callable[[], DiscordSettings], home: Home, env: Env | None
    ) -> None:
        super().__init__(note_pace=Pace(10, 10))
        self.api = Api(settings, self.http)
        self.directory = Directory(self.api)
        self.audience = Audience(settings, self._bindings, is_pairing=env is None)
        self._home = home
        self._env = env
        self._bot_id = ""

    def _bindings(self) -> Collection[str]:
        if self._env is None:
            return ()
        return self._env.config.bindings

    async def bot_id(self) -> str:
        if not self._bot_id:
            self._bot_id = (await self.api.get("/users/@me"))["id"]
        return self._bot_id

    async def verify(self) -> Bot:
        me = await self.api.get("/users/@me")
        application = await self.api.get("/oauth2/applications/@me")
        invite_url = INVITE.format(application["id"])
        steps = [f"Add the bot to a server of yours, so that you can write to it: {invite_url}"]
        if not application.get("flags", 0) & _MAY_READ_CONTENT:
            steps.append("On the application's Bot page, switch on Message Content Intent.")
        return Bot(me["id"], me["username"], invite_url=invite_url, first_steps=lines(steps))

    async def receive(self, inbox: Inbox) -> None:
        # Imported here, as a command that only sends has no use for a socket.
        from enso.transports.discord.receiver import receive

        self.health = Health(False, "connecting")
        # The token may be another bot's, which has direct messages of its own.
        self._bot_id = ""
        self.directory = Directory(self.api)
        await receive(
            self, self.directory, self.bot_id, self.audience, inbox, self._home, self._env
        )

    def link_to_chat(self, bot: Bot, code: str) -> str:
        return f"https://discord.com/users/{bot.id}"

    async def prepare(self, message: Incoming, uploads: Path, *, fresh: bool) -> Prepared:
        thread = ThreadContext(self.api, self.directory, self.audience, message)
        earlier = await thread.unseen(fresh=fresh)
        context = lines([earlier.context, message.context])
        bare = Prepared(await self._named(message.origin), context)
        attachments = [*message.attachments, *earlier.attachments]
        fetch = partial(files.download, self.api)
        return await with_files(bare, attachments, uploads, files.MAX_DOWNLOAD, fetch)

    async def _named(self, origin: Origin) -> Origin:
        """The origin with its channel's name, if that can be had."""
        if not origin.is_direct:
            with suppress(EnsoError):
                channel = await self.directory.channel(origin.channel)
                return evolve(origin, channel_name=f"#{channel.name}")
        return origin

    def render(self, markdown: str) -> list[str]:
        return render(markdown)

    def render_file(self, path: Path, caption: str) -> list[Upload | str]:
        first, *rest = render(caption) or [""]
        return [Upload(path, first), *rest]

    async def find(self, place: Place, part: Upload | str, key: str, since: datetime) -> list[str]:
        """A nonce lasts only minutes and is not in history, so a part is known by what it says."""
        bot = await self.bot_id()
        start = first_id_at(since.timestamp())
        try:
            channel = await self._channel(place)
            said = [message async for message in self.api.messages_after(channel, start)]
        except Rejected as error:
            log.warning("Whether %s already has a message cannot be checked: %s", place, error)
            return []
        ours = [message for message in said if message.get("author", {}).get("id") == bot]
        return [message["id"] for message in ours if _shows(message, part)]

    async def _send(self, place: Place, part: Upload | str, key: str, options: Options) -> str:
        path = await self._messages_path(place)
        body = without_previews({"components": _rows(options.buttons), **NO_PINGS, **_nonce(key)})
        if options.silent:
            body["flags"] |= SILENT
        try:
            if isinstance(part, Upload):
                sent = await self.api.upload(path, body | {"content": part.caption}, part.path)
            else:
                sent = await self.api.call("POST", path, body | {"content": part})
        except Refused as error:
            if error.reason_code != UNKNOWN_MESSAGE:
                raise
            return "deleted"  # The nonce is that of a message that arrived, and was deleted.
        return str(sent["id"])

    async def _replace(self, place: Place, receipt: str, part: str) -> None:
        await self._patch(place, receipt, {"content": part, "components": [], **NO_PINGS})

    async def _post(self, place: Place, text: str, buttons: Sequence[Button]) -> str:
        body = without_previews(as_note(text) | {"components": _rows(buttons)})
        if buttons:  # A button's data is unique, so a second try is known for what it is.
            body |= _nonce(buttons[0].data)
        if not is_question(buttons):
            body["flags"] |= SILENT
        posted = await self.api.call("POST", await self._messages_path(place), body)
        return str(posted["id"])

    async def _edit(self, place: Place, note: str, text: str, buttons: Sequence[Button]) -> None:
        await self._patch(place, note, as_note(text) | {"components": _rows(buttons)})

    async def _delete(self, place: Place, note: str) -> None:
        await self.api.call("DELETE", f"{await self._messages_path(place)}/{note}")

    async def _patch(self, place: Place, message_id: str, body: Json) -> None:
        path = f"{await self._messages_path(place)}/{message_id}"
        await self.api.call("PATCH", path, without_previews(body))

    async def _messages_path(self, place: Place) -> str:
        return f"/channels/{await self._channel(place)}/messages"

    async def _channel(self, place: Place) -> str:
        if place.thread:
            return place.thread
        return (await self.directory.channel_or_direct(place.channel)).id


def _nonce(key: str) -> Json:
    """The fields that make Discord return the first message when the same one is sent again."""
    if not key:
        return {}
    return {"nonce": sha256(key)[:MAX_NONCE], "enforce_nonce": True}


def _shows(message: Json, part: Upload | str) -> bool:
    sizes = [file.get("size") for file in message.get("attachments", ())]
    if isinstance(part, Upload):  # Discord may change a file's name.
        return message.get("content") == part.caption and sizes == [part.path.stat().st_size]
    return message.get("content") == part and not sizes


def _rows(buttons: Sequence[Button]) -> list[Json]:
    drawn = [
        {"type": 2, "style": 2, "label": button.label[:MAX_LABEL], "custom_id": button.data}
        for button in buttons
    ]
    starts = range(0, len(drawn), BUTTONS_IN_A_ROW)
    return [{"type": 1, "components": drawn[at : at + BUTTONS_IN_A_ROW]} for at in starts]
