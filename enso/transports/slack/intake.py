"""From envelopes to the inbox, in order, with whatever was missed read from history first."""

import logging
from collections.abc import Awaitable, Callable, Collection, Hashable
from functools import partial

import trio
from attrs import Factory, define, evolve

from enso.core.errors import EnsoError
from enso.core.place import Origin
from enso.transports.base import Inbox, Incoming, Press, Rejected, TryLater, platform_time
from enso.transports.catching_up import NOT_NOW, CatchUp, skipped_if_unreadable
from enso.transports.content import NOT_TAKEN
from enso.transports.lanes import Lanes
from enso.transports.marks import ReadMarks
from enso.transports.pace import Backoff, Pace, persist
from enso.transports.remote import NOT_ALLOWED, Remote
from enso.transports.slack import inbound
from enso.transports.slack.api import PAGE, Api, Json, is_message
from enso.transports.slack.directory import Directory
from enso.transports.slack.drawing import escape
from enso.transports.slack.marks import Reading, missed
from enso.transports.slack.reader import read_with_names
from enso.transports.slack.settings import SlackSettings
from enso.transports.slack.socket import Ack

HOLD_SECONDS = 10.0  # How long a new message waits for the older ones that history may hold.
SWEEP_EVERY = 30.0
PAGE_SECONDS = 120.0
OLDER_THREADS = "older threads"
NAME_SECONDS = 1.0  # Slack wants its acknowledgement within three.
log = logging.getLogger(__name__)


@define
class Intake:
    """Each channel has a lane, so one that waits on history holds up no other.

    A message that cannot be stored goes unacknowledged, and so comes again.
    """

    transport: Remote
    api: Api
    directory: Directory
    policy: Callable[[], SlackSettings]
    bindings: Callable[[], Collection[str]]
    inbox: Inbox
    marks: ReadMarks[Reading]  # By channel.
    lanes: Lanes
    _history: CatchUp = Factory(CatchUp)  # Its parts are a channel and a thread, or "".
    _sweep_now: trio.Event = Factory(trio.Event)
    _sweep_pace: Pace = Factory(lambda: Pace(0.5, 20))  # Slack allows 50 reads a minute.

    def on_gap(self) -> None:
        self._history.note_gap()
        self._sweep_now.set()

    def on_envelope(self, envelope: Json, ack: Ack) -> None:
        match envelope.get("payload"):
            case {"event": {"type": "message" | "app_mention", "channel": str(channel)} as event}:
                if self.lanes.is_busy(channel):
                    self.lanes.start_now(partial(self._preview, channel, event))
                self.lanes.queue(channel, partial(self._on_message, channel, event, ack))
            case {"type": "block_actions"}:
                self.lanes.start_now(partial(self._on_press, envelope["payload"], ack))
            case _:
                self.lanes.start_now(ack)

    async def sweep(self) -> None:
        """After a gap, read every bound place; and keep at those that could not be read."""
        await self._sweep_now.wait()
        backoff = Backoff()
        last = None
        while True:
            self._sweep_now = trio.Event()
            pause = SWEEP_EVERY
            try:
                await self._follow_bindings()
                while behind := self._behind():
                    await trio.sleep(self._sweep_pace.reserve())
                    # If the last one failed, the others are not to wait on it.
                    last = next((key for key in behind if key != last), behind[0])
                    await self._in_lane(*last)
                for channel, reading in list(self.marks.readings.items()):
                    if reading.unread_from:
                        read = partial(self._read_older_threads, channel, reading)
                        await self._history.read((channel, OLDER_THREADS), read)
                backoff.reset()
            except NOT_NOW as error:
                log.info("Slack's history must wait: %s", error)
                pause = backoff.after(error)
            with trio.move_on_after(pause):
                await self._sweep_now.wait()

    def _behind(self) -> list[tuple[str, str]]:
        readings = self.marks.readings
        keys = [(channel, "") for channel in readings]  # These first: each settles most threads.
        keys += ((channel, t) for channel, each in readings.items() for t in each.live_threads())
        return [key for key in keys if key not in self._history.current]

    async def _read_older_threads(self, channel: str, reading: Reading, _: object) -> None:
        """Go back through a channel's history for the roots that have new replies."""
        history = partial(self.api.call, "conversations.history", channel=channel, limit=PAGE)
        cursor = None
        while cursor != "":
            await self._take_turn_in_sweep(channel)
            fetch = partial(history, oldest=reading.first, inclusive=True, cursor=cursor)
            page = await persist(fetch, PAGE_SECONDS)
            for root in page.get("messages", ()):
                is_current = (channel, root["ts"]) in self._history.current
                if not is_current and reading.is_behind_in(root):
                    await self._take_turn_in_sweep(channel)
                    await self._in_lane(channel, root["ts"])
            cursor = page.get("response_metadata", {}).get("next_cursor") or ""
        await self._take_turn_in_sweep(channel)
        reading.unread_from = ""
        self.marks.save_soon(self.lanes.nursery)

    async def _take_turn_in_sweep(self, channel: str) -> None:
        await trio.sleep(self._sweep_pace.reserve())
        if (channel, "") not in self._history.current:
            raise TryLater("There has been another gap, and the latest messages go first.")

    async def _follow_bindings(self) -> None:
        bound = [key for key in self.bindings() if key.startswith("slack:")]
        readings = self.marks.readings
        for channel, reading in list(readings.items()):
            if reading.binding not in bound:
                del readings[channel]
        for binding in set(bound) - {each.binding for each in readings.values()}:
            reading = Reading.from_now(binding)
            try:
                channel = await self.directory.channel_for(binding.rpartition(":")[2])
            except Rejected:
                continue  # Its first message will tell where it is.
            if readings.setdefault(channel, reading) is reading:
                self._history.current.add((channel, ""))
        await self.marks.save()

    async def _in_lane(self, channel: str, thread: str) -> None:
        done = trio.Event()
        failures: list[EnsoError] = []

        async def work() -> None:
            try:
                await self._catch_up(channel, thread)
            except EnsoError as error:
                failures.append(error)
            except Exception as error:
                failures.append(TryLater(repr(error)))
            done.set()

        self.lanes.queue(channel, work)
        await done.wait()
        if failures:
            raise failures[0]

    async def _on_message(self, channel: str, event: Json, ack: Ack) -> None:
        # An edit fires app_mention again, and its nested form has a ts of its own.
        is_edit = event.get("hidden") or (event["type"] == "app_mention" and "edited" in event)
        if not is_message(event):
            log.warning("An event from Slack has no valid timestamp and was skipped")
        elif is_edit:
            edited = inbound.edited_in(event)
            if edited:
                await self._pass_on(channel, edited, self.inbox.edit)
        else:
            thread = inbound.thread_of(event)
            if event.get("user") not in (None, self.marks.bot):
                await self._catch_up_briefly(channel, thread)
            try:
                await self._take(channel, event, self._history.current)
            except NOT_NOW:
                self._history.current -= {(channel, ""), (channel, thread)}
                raise
        await ack()

    async def _catch_up_briefly(self, channel: str, thread: str) -> None:
        """If history cannot be had soon, the new message goes first and the sweep does the rest."""
        try:
            for part in dict.fromkeys(("", thread)):
                await persist(partial(self._catch_up, channel, part), HOLD_SECONDS, tries=6)
        except TryLater:
            self._sweep_now.set()

    async def _catch_up(self, channel: str, thread: str) -> None:
        reading = self.marks.readings.get(channel)
        if reading and reading.mark(thread):
            take_missed = partial(self._take_missed, channel, thread, reading)
            await self._history.read((channel, thread), take_missed)

    async def _take_missed(
        self, channel: str, thread: str, reading: Reading, settled: set[Hashable]
    ) -> None:
        try:
            messages, threads = await missed(self.api, channel, thread, reading)
        except (LookupError, TypeError, AttributeError, ValueError):
            log.exception("The history of %s has an unknown shape", channel)
            return
        settled.update((channel, each) for each in threads)
        for message in messages:
            await self._take(channel, message, settled)

    async def _preview(self, channel: str, event: Json) -> None:
        """If the database is locked, the `stop` that would free it may be waiting in a lane."""
        if event.get("subtype") or "edited" in event or "user" not in event:
            return
        if await self._is_request(channel, event):
            bot = self.marks.bot
            text = str(event.get("text", "")).replace(f"<@{bot}>", "")
            origin = inbound.origin_of(channel, event, event["user"])
            await self.inbox.preview(Incoming(origin, bot, event["ts"], text))

    async def _take(self, channel: str, message: Json, current: set[Hashable]) -> None:
        """Hand a message to the inbox if it is a request, then move the marks that are current.

        Raises only if the message cannot be stored for now, so that it is taken again later.
        """
        thread = inbound.thread_of(message)
        reading = self.marks.readings.get(channel)
        if await self._is_request(channel, message):
            origin = inbound.origin_of(channel, message, message["user"])
            apologize = partial(self._tell, origin.user_id, channel, message, NOT_TAKEN)
            async with skipped_if_unreadable(message["ts"], apologize):
                await self._accept(origin, message)
            reading = await self._join(origin, message["ts"])
        elif inbound.is_knock(channel, message, self.marks.bot, self.policy()):
            origin = inbound.origin_of(channel, message, message["user"])
            text = str(message.get("text"))
            await self.inbox.knock(Incoming(origin, self.marks.bot, message["ts"], text))
        elif not thread and f"slack:{channel}" in self.bindings():
            await self._pass_on(channel, message, self.inbox.overhear)
        if reading and (channel, thread) in current and (not thread or thread in reading.threads):
            reading.advance(thread, message["ts"])
            self.marks.save_soon(self.lanes.nursery)

    async def _is_request(self, channel: str, message: Json) -> bool:
        reading = self.marks.readings.get(channel)
        joined = reading is not None and inbound.thread_of(message) in reading.threads
        return await inbound.is_request(
            channel, message, self.marks.bot, self.policy(), self.directory, joined=joined
        )

    async def _join(self, origin: Origin, ts: str) -> Reading | None:
        """Start following the place and the thread of a request, if the place is bound."""
        readings = self.marks.readings
        if origin.binding not in self.bindings():
            return None
        if origin.channel not in readings:
            readings[origin.channel] = Reading(origin.binding, ts, heard=True, first=ts)
            self._history.current.add((origin.channel, ""))
        reading = readings[origin.channel]
        thread = origin.thread_ts
        if thread and thread not in reading.threads:
            unread_from = reading.unread_from if thread != ts else ""
            reading.advance(thread, unread_from or ts)
            if (origin.channel, "") in self._history.current and not unread_from:
                self._history.current.add((origin.channel, thread))
            if thread != ts:  # Its root does not tell that Enso has joined it.
                await self.marks.save()
        return reading

    async def _accept(self, origin: Origin, message: Json) -> None:
        incoming = await self._incoming(origin, message)
        if incoming:
            self.transport.paces[origin.channel].owe()
            await self.inbox.accept(incoming)

    async def _pass_on(
        self, channel: str, message: Json, hear: Callable[[Incoming], Awaitable[None]]
    ) -> None:
        """Give the inbox an edit, or talk that is not for Enso, if an allowed person wrote it."""
        bot = self.marks.bot
        if await inbound.is_from_allowed_person(message, bot, self.policy(), self.directory):
            async with skipped_if_unreadable(message["ts"]):
                await self.directory.learn([message["user"]], NAME_SECONDS)
                origin = inbound.origin_of(channel, message, message["user"])
                incoming = await self._incoming(origin, message)
                if incoming:
                    await hear(incoming)

    async def _incoming(self, origin: Origin, message: Json) -> Incoming | None:
        bot = self.marks.bot
        (said,) = await read_with_names([message], self.directory, NAME_SECONDS, addressed_to=bot)
        said = said.as_request()
        if said.is_empty:
            return None
        return Incoming(
            evolve(origin, user_name=self.directory.name_of(origin.user_id)),
            bot,
            message["ts"],
            said.text,
            addressed=origin.is_direct or inbound.mentions(message, bot),
            context=said.context,
            attachments=said.attachments,
            sent_at=platform_time(int(float(message["ts"]) * 1000)),
        )

    async def _on_press(self, payload: Json, ack: Ack) -> None:
        await ack()
        user = payload["user"]["id"]
        channel = payload["channel"]["id"]
        try:
            words = await self._answer_to_press(user, channel, payload)
        except Exception:
            log.exception("A button press could not be handled")
            words = "That button did not work."
        if words:
            await self._tell(user, channel, payload.get("message"), words)

    async def _answer_to_press(self, user: str, channel: str, payload: Json) -> str:
        if not inbound.allows(self.policy(), user):
            return NOT_ALLOWED
        origin = inbound.origin_of(channel, payload["message"], user)
        return await self.inbox.press(Press(origin, payload["actions"][0].get("value", "")))

    async def _tell(self, user: str, channel: str, beside: Json | None, words: str) -> None:
        """Show a few words to one person only, in the thread of the message `beside`."""
        thread = ""
        if beside and is_message(beside):
            thread = inbound.thread_of(beside)
        await self.api.call(
            "chat.postEphemeral", channel=channel, thread_ts=thread, user=user, text=escape(words)
        )
