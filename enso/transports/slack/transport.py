"""Slack as the rest of Enso sees it."""

import logging
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

import trio
from attrs import evolve

from enso.config.model import SlackSettings
from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.home.paths import Home
from enso.operations import Env
from enso.transports.attachments import with_files
from enso.transports.base import Button, Health, Inbox, Incoming, Prepared, Rejected, Upload
from enso.transports.pace import Backoff, Pace, persist
from enso.transports.remote import Bot, Remote, courtesy
from enso.transports.slack import context, files, inbound
from enso.transports.slack.api import Api, BadToken, Json, Refused, order
from enso.transports.slack.directory import Directory
from enso.transports.slack.render import MAX_TEXT, Part, escape, render

CONTRACT = """\
[Formatting for Slack]
Write ordinary Markdown, not Slack's mrkdwn; Enso converts it. Label each code fence with its \
language. Keep tables narrow. Only http, https, mailto and slack links can be clicked, so name a \
local file by its workspace-relative path in inline code, such as `drafts/report.md`, and send the \
file itself with `enso message attach`. <@USERID> mentions one person; you cannot ping a channel."""
PART = "enso_part"
CLOCK_SKEW = 300  # Seconds by which Slack's clock may be behind ours.
NAME_SECONDS = 3.0
CONTEXT_SECONDS = 10.0
MAX_NOTE = 2900  # A section block holds 3,000 characters.
log = logging.getLogger(__name__)


class Slack(Remote):
    """Without an `env` it is pairing: it hears everyone and remembers nothing."""

    name = "slack"
    contract = CONTRACT
    max_upload = files.MAX_FILE

    def __init__(self, settings: Callable[[], SlackSettings], home: Home, env: Env | None) -> None:
        super().__init__(note_pace=Pace(40 / 60, 10))  # All edits share 50 a minute.
        self.api = Api(settings, self.http)
        self.directory = Directory(self.api, home.cache / "slack.json")
        self._env = env
        self._bot: Bot | None = None

    def policy(self) -> SlackSettings:
        settings = self.api.settings()
        return settings if self._env else evolve(settings, allowed_users=None)

    def bindings(self) -> Collection[str]:
        return self._env.config.bindings if self._env else ()

    async def bot(self) -> Bot:
        if self._bot is None:
            me = await self.api.call("auth.test")
            self._bot = Bot(me["user_id"], me.get("user", ""), me.get("team", ""))
        return self._bot

    async def verify(self) -> Bot:
        bot = await self.bot()
        await self.api.call("apps.connections.open")
        return bot

    async def receive(self, inbox: Inbox) -> None:
        # Imported here, as a command that only sends has no use for a socket.
        from enso.transports.slack.intake import Intake
        from enso.transports.slack.marks import Marks
        from enso.transports.slack.socket import BAD_TOKEN_SECONDS, Sockets

        self.health, self._bot, backoff = Health(False, "connecting"), None, Backoff()
        while True:
            try:
                marks = Marks(self._env.db if self._env else None, (await self.bot()).id)
                await marks.load()
                break
            except EnsoError as error:
                self.lost(error)
                await trio.sleep(
                    BAD_TOKEN_SECONDS if isinstance(error, BadToken) else backoff.after(error)
                )
        try:
            async with trio.open_nursery() as nursery:
                intake = Intake(self, inbox, marks, nursery)
                nursery.start_soon(intake.sweep)
                await Sockets(self, self.api, intake.on_envelope, intake.on_gap).run()
        finally:
            with trio.move_on_after(1, shield=True):
                await courtesy(marks.save)

    async def prepare(self, message: Incoming, uploads: Path, *, fresh: bool) -> Prepared:
        origin, name_of = message.origin, self.directory.name_of
        thread = await self._earlier(message, fresh)
        await self.directory.learn(
            [origin.user_id, "" if origin.is_direct else origin.channel], NAME_SECONDS
        )
        origin = evolve(origin, user_name=name_of(origin.user_id))
        if not origin.is_direct and (channel := name_of(origin.channel)):
            origin = evolve(origin, channel_name=f"#{channel}")
        bare = Prepared(origin, "\n".join(filter(None, (thread, message.context))))
        fetch = partial(files.download, self.api)
        return await with_files(bare, message.attachments, uploads, files.MAX_FILE, fetch)

    async def _earlier(self, message: Incoming, fresh: bool) -> str:
        origin, ts = message.origin, message.message_id
        if origin.thread_ts in ("", ts):
            return ""
        read = partial(self.api.messages, origin.channel, origin.thread_ts, latest=ts)
        try:
            thread = await persist(read, CONTEXT_SECONDS)
        except EnsoError as error:
            log.warning("The thread could not be read: %s", error)
            return "The earlier messages of this thread could not be read."
        was_request = partial(
            inbound.is_request, origin.channel, bot=message.bot, settings=self.policy(), joined=True
        )
        earlier = [each for each in thread if order(each["ts"]) < order(ts)]
        unseen = context.unseen(
            earlier, message.bot, was_request, fresh=fresh, direct=origin.is_direct
        )
        await self.directory.learn((m.get("user", "") for m in context.shown(unseen)), NAME_SECONDS)
        return context.transcript(unseen, self.directory.name_of)

    def render(self, markdown: str) -> list[Part]:
        return render(markdown)

    def render_file(self, path: Path, caption: str) -> list[Upload | Part]:
        parts = render(caption)
        return [Upload(path, parts[0])] if len(parts) == 1 else [Upload(path), *parts]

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
        bot, size = (await self.bot()).id, part.path.stat().st_size
        ours = (m for m in said if m.get("user") == bot and float(m["ts"]) >= since.timestamp())
        shared = (file for message in ours for file in message.get("files", ()))
        return [f["id"] for f in shared if (f.get("name"), f.get("size")) == (part.path.name, size)]

    async def _send(self, place: Place, part: Upload | Part, key: str) -> str:
        if isinstance(part, Upload):
            channel = await self.directory.channel_for(place.channel)
            comment = part.caption.text if part.caption else ""
            return await files.upload(self.api, channel, place.thread, part.path, comment)
        metadata = {"event_type": PART, "event_payload": {"key": key}}
        return await self.write(
            "chat.postMessage", part, metadata=metadata, **await self._to(place)
        )

    async def write(self, method: str, part: Part, **params: object) -> str:
        """Post or update with a part, in its translated form if Slack refuses the native one."""
        if part.markdown:
            try:
                native = {**params, "blocks": [{"type": "markdown", "text": part.markdown}]}
                return str((await self.api.call(method, text=part.text, **native))["ts"])
            except Refused as error:
                log.info("Sending the translated text instead: %s", error)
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
        await self.api.call("chat.update", channel=place.channel, ts=note, **_note(text, buttons))

    async def _delete(self, place: Place, note: str) -> None:
        await self.api.call("chat.delete", channel=place.channel, ts=note)


def _note(text: str, buttons: Sequence[Button]) -> Json:
    whole = escape(text)
    shown = whole[:MAX_NOTE] + "…" * (len(whole) > MAX_NOTE)
    elements = [
        {
            "type": "button",
            "action_id": f"enso_{index}",
            "text": _plain(button.label[:75]),
            "value": button.data,
        }
        for index, button in enumerate(buttons)
    ]
    # Plain text, so that a command put up for approval is shown exactly, asterisks and all.
    blocks: list[Json] = [{"type": "section", "text": _plain(shown)}]
    if elements:
        blocks.append({"type": "actions", "elements": elements})
    return {"text": whole.encode()[:MAX_TEXT].decode(errors="ignore"), "blocks": blocks}


def _plain(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}
