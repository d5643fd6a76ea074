"""From the gateway to the inbox, in order, with whatever was missed read from history first.

Discord takes no acknowledgement, so Enso keeps its own: a mark for each channel and thread, which
moves only past messages that are stored. Whatever a kill loses is therefore still after the mark.
"""

import logging
import time
from collections import deque
from contextlib import aclosing
from functools import partial
from pathlib import Path

import trio
from attrs import Factory, define

from enso.transports.base import Rejected
from enso.transports.catching_up import NOT_NOW, CatchUp, skipped_if_unreadable
from enso.transports.content import NOT_TAKEN
from enso.transports.discord import inbound
from enso.transports.discord.api import Api, Json, first_id_at, has_id
from enso.transports.discord.directory import Channel, Directory
from enso.transports.discord.marks import Reading
from enso.transports.discord.render import NO_PINGS
from enso.transports.discord.requests import Requests
from enso.transports.lanes import Lanes, Work
from enso.transports.marks import ReadMarks
from enso.transports.pace import Backoff

NEWLY_BOUND_SECONDS = 900.0  # A chat that has no mark is never read further back than this.
log = logging.getLogger(__name__)


@define
class Intake:
    """Each chat has a lane for itself and its threads, so one that must wait holds up no other."""

    api: Api
    directory: Directory
    audience: inbound.Audience
    requests: Requests
    marks: ReadMarks[Reading]  # By binding.
    config_file: Path
    warnings: dict[str, str]  # What keeps a bound chat from being read, by binding.
    lanes: Lanes
    _history: CatchUp = Factory(CatchUp)  # Its parts are channels, threads and archives.
    _from_history: deque[str] = Factory(lambda: deque(maxlen=1000))  # These may also come live.
    _has_had_session: bool = False

    def on_new_session(self) -> None:
        self._history.note_gap()
        self._has_had_session = True
        self.follow_bindings()

    def follow_bindings(self) -> None:
        """Forget the chats that are no longer bound, and catch up in the others."""
        bound = {key for key in self.audience.bindings() if key.startswith("discord:")}
        for binding in set(self.marks.readings) - bound:
            del self.marks.readings[binding]
            self.warnings.pop(binding, None)
            self.marks.save_soon(self.lanes.nursery)
        for binding in bound:
            self._reading(binding)
            # Only a session proves that the bot may read content. Without that right, history
            # gives messages with no text, and the marks would pass them for good.
            if self._has_had_session:
                self._queue(binding, partial(self._catch_up_chat, binding))

    def on_server(self, server: Json) -> None:
        """Catch up in the server's open threads that have had messages, whoever started them."""
        for listed in server.get("threads", ()):
            thread = self.directory.channels[listed["id"]]
            binding = self._binding_of(thread)
            reading = self._reading(binding)
            if reading and reading.is_behind_in(thread):
                self._queue(binding, partial(self._catch_up, thread, reading))
        for binding in self.warnings:  # The bot may just have been added to this server.
            self._queue(binding, partial(self._catch_up_chat, binding))

    def on_message(self, message: Json) -> None:
        if not has_id(message) or not inbound.is_from_a_person(message):
            return
        lane = self._lane_of(message)
        channel = self.directory.channels.get(message["channel_id"])
        if channel and self.lanes.is_busy(lane):
            # If the database is locked, the `stop` that would free it must not wait in the lane.
            preview = partial(self.requests.preview, message, channel, self._reading(lane))
            self.lanes.start_now(preview)
        self._queue(lane, partial(self._take_new, message))

    def on_edit(self, message: Json) -> None:
        """It waits in its chat's lane, so that the message itself is taken first."""
        if has_id(message) and inbound.is_from_a_person(message):
            self._queue(self._lane_of(message), partial(self._take_edit, message))

    def _lane_of(self, message: Json) -> str:
        person = message["author"]["id"]
        if not message.get("guild_id"):
            self.directory.learn_direct(message["channel_id"], person)
        channel = self.directory.channels.get(message["channel_id"])
        if channel:
            return self._binding_of(channel, person)
        return f"discord:{message['channel_id']}"

    async def _take_edit(self, message: Json) -> None:
        async with skipped_if_unreadable(message["id"]):
            channel = await self.directory.channel(message["channel_id"])
            await self.requests.take_edit(message, channel)

    def _binding_of(self, channel: Channel, person: str = "") -> str:
        if channel.is_direct:
            return f"discord:dm:{person}"
        chat, _ = self.audience.chat_of(channel)
        return f"discord:{chat}"

    def _reading(self, binding: str) -> Reading | None:
        """The marks of a chat, if it is bound. A new one begins when config.json was written."""
        if binding not in self.audience.bindings():
            return None
        if binding not in self.marks.readings:
            now = time.time()
            bound_at = min(now, max(self.config_file.stat().st_mtime, now - NEWLY_BOUND_SECONDS))
            start = first_id_at(bound_at)
            self.marks.readings[binding] = Reading(mark=start, floor=start)
            self.lanes.start_now(self.marks.save)
        return self.marks.readings[binding]

    def _queue(self, lane: str, work: Work) -> None:
        self.lanes.queue(lane, partial(_until_done, work))

    async def _take_new(self, message: Json) -> None:
        channel = await self.directory.channel(message["channel_id"])
        reading = self._reading(self._binding_of(channel, message["author"]["id"]))
        if reading:
            await self._catch_up(channel, reading)
        if message["id"] not in self._from_history:
            await self._take(message, channel, reading)

    async def _catch_up_chat(self, binding: str) -> None:
        """Read a bound chat, and those of its threads that were written in and then archived."""
        reading = self._reading(binding)
        if reading is None:
            return

        async def read_archive(channel: Channel, _: object) -> None:
            for thread in await self.directory.archived_threads(channel, reading.floor):
                if reading.is_behind_in(thread) and self._binding_of(thread) == binding:
                    self._queue(binding, partial(self._catch_up, thread, reading))

        id = binding.rpartition(":")[2]
        try:
            if binding.startswith("discord:dm:"):
                channel = await self.directory.direct(id)
            else:
                channel = await self.directory.channel(id)
            await self._catch_up(channel, reading)
            await self._check_history(channel)
            await self._history.read((channel.id, "archive"), partial(read_archive, channel))
        except Rejected as error:
            self.warnings[binding] = f"{binding} cannot be read. {error}"
            log.warning("%s", self.warnings[binding])
        else:
            self.warnings.pop(binding, None)

    async def _check_history(self, channel: Channel) -> None:
        """Raise if a channel cannot be read. A hidden history shows only as an empty one."""
        if channel.is_direct or channel.is_forum:
            return
        if not await self.api.messages(channel.id, limit=1) and channel.last_message:
            raise Rejected("Its history is empty. Let the bot's role read message history there.")

    async def _catch_up(self, channel: Channel, reading: Reading) -> None:
        async def take_missed(_: object) -> None:
            _, thread = self.audience.chat_of(channel)
            missed = self.api.messages_after(channel.id, reading.mark_of(thread))
            async with aclosing(missed):
                async for message in missed:
                    await self._take(message, channel, reading)
                    self._from_history.append(message["id"])

        if not channel.is_forum:
            await self._history.read(channel.id, take_missed)

    async def _take(self, message: Json, channel: Channel, reading: Reading | None) -> None:
        """Raises only if the message cannot be stored for now, so that it is taken again."""
        path = f"/channels/{channel.id}/messages"
        apologize = partial(self.api.call, "POST", path, {"content": NOT_TAKEN, **NO_PINGS})
        async with skipped_if_unreadable(message["id"], apologize):
            await self.requests.take(message, channel, reading)
        if reading:
            _, thread = self.audience.chat_of(channel)
            reading.advance(thread, int(message["id"]))
            self.marks.save_soon(self.lanes.nursery)


async def _until_done(work: Work) -> None:
    """Keep at a piece of work through outages, as nothing behind it may go first."""
    backoff = Backoff()
    while True:
        try:
            await work()
            return
        except Rejected:
            raise
        except NOT_NOW as error:
            log.info("Discord's messages must wait: %s", error)
            await trio.sleep(backoff.after(error))
