"""Slack as the rest of Enso sees it."""

import logging
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

from attrs import evolve

from enso.config.model import EVERYONE
from enso.core.place import Origin, Place
from enso.core.text import opening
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
from enso.transports.pace import Pace
from enso.transports.remote import Bot, Remote
from enso.transports.slack import context, files
from enso.transports.slack.api import Api, Json, Refused
from enso.transports.slack.directory import Directory
from enso.transports.slack.drawing import escape
from enso.transports.slack.render import MAX_TEXT, Part, render
from enso.transports.slack.settings import SlackSettings

CONTRACT = """\
[Formatting for Slack]
Write ordinary Markdown, not Slack's mrkdwn; Enso converts it. Label each code fence with its \
language. Keep tables narrow. Only http, https, mailto and slack links can be clicked, so name a \
local file by its workspace-relative path in inline code, such as `drafts/report.md`, and send the \
file itself with `enso message attach`. <@USERID> mentions one person; you cannot ping a channel."""
PART = "enso_part"
CLOCK_SKEW = 300  # Seconds by which Slack's clock may be behind ours.
NAME_SECONDS = 3.0
MAX_SECTION = 3000  # Characters.
MAX_NOTE = 2900
log = logging.getLogger(__name__)


class Slack(Remote):
    """Without an `env` it is pairing: it hears everyone and remembers nothing."""

    name = "slack"
    contract = CONTRACT
    max_upload = files.MAX_FILE
    can_be_silent = False

    def __init__(self, settings: Callable[[], SlackSettings], home: Home, env: Env | None) -> None:
        super().__init__(note_pace=Pace(40 / 60, 10))  # All edits share 50 a minute.
        self.api = Api(settings, self.http)
        self.directory = Directory(self.api, home.cache / "slack.json")
        self._env = env
        self._bot: Bot | None = None

    def link_to_chat(self, bot: Bot, code: str) -> str:
        return f"https://slack.com/app_redirect?channel={bot.id}"

    def policy(self) -> SlackSettings:
        settings = self.api.settings()
        if self._env is None:
            return evolve(settings, allowed_users=[EVERYONE])
        return settings

    def bindings(self) -> Collection[str]:
        if self._env is None:
            return ()
        return self._env.config.bindings

    async def bot(self) -> Bot:
        if self._bot is None:
            me = await self.api.call("auth.test")
            self._bot = Bot(me["user_id"], me.get("user", ""))
        return self._bot

    async def resolve(self, place: Place) -> Place:
        if place.channel.startswith(("#", "@")):
            return evolve(place, channel=await self.directory.resolve(place.channel))
        return place

    async def verify(self) -> Bot:
        bot = await self.bot()
        await self.api.call("apps.connections.open")
        return bot

    async def bot_id(self) -> str:
        return (await self.bot()).id

    async def receive(self, inbox: Inbox) -> None:
        # Imported here, as a command that only sends has no use for a socket.
        from enso.transports.slack.receiver import receive

        self.health = Health(False, "connecting")
        self._bot = None  # The token may be a new one.
        await receive(
            self, self.directory, self.bot_id, self.policy, self.bindings, inbox, self._env
        )

    async def prepare(self, message: Incoming, uploads: Path, *, fresh: bool) -> Prepared:
        thread = context.ThreadContext(self.api, self.directory, self.policy(), message)
        earlier = await thread.unseen(fresh=fresh)
        bare = Prepared(
            await self._named(message.origin), lines([earlier.context, message.context])
        )
        attachments = [*message.attachments, *earlier.attachments]
        fetch = partial(files.download, self.api)
        return await with_files(bare, attachments, uploads, files.MAX_FILE, fetch)

    async def _named(self, origin: Origin) -> Origin:
        """The origin with the names of its sender and its channel filled in."""
        ids = [origin.user_id]
        if not origin.is_direct:
            ids.append(origin.channel)
        await self.directory.learn(ids, NAME_SECONDS)
        origin = evolve(origin, user_name=self.directory.name_of(origin.user_id))
        channel_name = self.directory.name_of(origin.channel)
        if channel_name and not origin.is_direct:
            return evolve(origin, channel_name=f"#{channel_name}")
        return origin

    def render(self, markdown: str) -> list[Part]:
        return render(markdown)

    def render_file(self, path: Path, caption: str) -> list[Upload | Part]:
        parts = render(caption)
        # A file's comment can only be mrkdwn, so a caption that needs more follows as a message.
        if len(parts) == 1 and not parts[0].markdown:
            return [Upload(path, parts[0])]
        return [Upload(path), *parts]

    async def find(self, place: Place, part: Upload | Part, key: str, since: datetime) -> list[str]:
        try:
            channel = await self.directory.channel_for(place.channel)
            oldest = f"{since.timestamp() - CLOCK_SKEW:.6f}"
            said = await self.api.messages(channel, place.thread, oldest=oldest)
        except Rejected as error:
            log.warning("Whether %s already has a message cannot be checked: %s", place, error)
            return []
        if isinstance(part, Part):
            return [
                m["ts"] for m in said if m.get("metadata", {}).get("event_payload") == {"key": key}
            ]
        # A file cannot carry a key, so it is known by its sender, name, size and time.
        bot = (await self.bot()).id
        size = part.path.stat().st_size
        ours = (m for m in said if m.get("user") == bot and float(m["ts"]) >= since.timestamp())
        shared = (file for message in ours for file in message.get("files", ()))
        return [f["id"] for f in shared if (f.get("name"), f.get("size")) == (part.path.name, size)]

    async def _send(self, place: Place, part: Upload | Part, key: str, options: Options) -> str:
        if isinstance(part, Upload):
            channel = await self.directory.channel_for(place.channel)
            comment = part.caption.text if part.caption else ""
            return await files.upload(self.api, channel, place.thread, part.path, comment)
        metadata = {"event_type": PART, "event_payload": {"key": key}}
        params = {"metadata": metadata, **await self._to(place)}
        return await self.write("chat.postMessage", part, options.buttons, **params)

    async def _replace(self, place: Place, receipt: str, part: Part) -> None:
        channel = await self.directory.channel_for(place.channel)
        # An update keeps the old blocks, and so the buttons, unless it gives new ones.
        await self.write("chat.update", part, channel=channel, ts=receipt, blocks=_sections(part))

    async def write(
        self, method: str, part: Part, buttons: Sequence[Button] = (), /, **params: object
    ) -> str:
        """Post or update with a part, in its translated form if Slack refuses the native one."""
        if part.markdown:
            try:
                blocks = [{"type": "markdown", "text": part.markdown}, *_actions(buttons)]
                native = {**params, "blocks": blocks}
                return str((await self.api.call(method, text=part.text, **native))["ts"])
            except Refused as error:
                log.info("Sending the translated text instead: %s", error)
        if buttons:
            params["blocks"] = [*_sections(part), *_actions(buttons)]
        return str((await self.api.call(method, text=part.text, **params))["ts"])

    async def _to(self, place: Place) -> Json:
        channel = await self.directory.channel_for(place.channel)
        # Slack would fetch an unfurled link, and a model can be talked into writing any link.
        return {
            "channel": channel,
            "thread_ts": place.thread,
            "unfurl_links": False,
            "unfurl_media": False,
        }

    async def _post(self, place: Place, text: str, buttons: Sequence[Button]) -> str:
        metadata = {"event_type": context.NOTE, "event_payload": {"note": True}}
        note = _note(text, buttons) | await self._to(place)
        posted = await self.api.call("chat.postMessage", metadata=metadata, **note)
        return str(posted["ts"])

    async def _edit(self, place: Place, note: str, text: str, buttons: Sequence[Button]) -> None:
        channel = await self.directory.channel_for(place.channel)
        await self.api.call("chat.update", channel=channel, ts=note, **_note(text, buttons))

    async def _delete(self, place: Place, note: str) -> None:
        channel = await self.directory.channel_for(place.channel)
        await self.api.call("chat.delete", channel=channel, ts=note)


def _note(text: str, buttons: Sequence[Button]) -> Json:
    whole = escape(text)
    shown = opening(whole, MAX_NOTE)
    # Plain text, so that a command put up for approval is shown exactly, asterisks and all.
    blocks = [{"type": "section", "text": _plain(shown), "expand": True}, *_actions(buttons)]
    return {"text": whole.encode()[:MAX_TEXT].decode(errors="ignore"), "blocks": blocks}


def _sections(part: Part) -> list[Json]:
    """A part's mrkdwn as blocks, since a message that has any does not show its `text`."""
    sections = []
    for start in range(0, len(part.text), MAX_SECTION):
        # Verbatim, or Slack would turn a bare @channel into a ping.
        text = {"type": "mrkdwn", "text": part.text[start : start + MAX_SECTION], "verbatim": True}
        sections.append({"type": "section", "text": text, "expand": True})
    return sections


def _actions(buttons: Sequence[Button]) -> list[Json]:
    if not buttons:
        return []
    elements = [
        {
            "type": "button",
            "action_id": f"enso_{index}",
            "text": _plain(button.label[:75]),
            "value": button.data,
        }
        for index, button in enumerate(buttons)
    ]
    return [{"type": "actions", "elements": elements}]


def _plain(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}
