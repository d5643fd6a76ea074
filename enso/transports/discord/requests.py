"""Turning one message into a request in the inbox, in a thread of its own where it needs one."""

import logging

from attrs import evolve, frozen

from enso.core.text import one_line
from enso.transports.base import Inbox, Incoming, Rejected
from enso.transports.content import COMMAND, FORWARDED_ONE
from enso.transports.discord import inbound
from enso.transports.discord.api import THREAD_EXISTS, Api, Json, Refused, time_of
from enso.transports.discord.directory import Channel, Directory
from enso.transports.discord.marks import Reading
from enso.transports.discord.reader import read
from enso.transports.remote import Remote

MAX_THREAD_NAME = 60
log = logging.getLogger(__name__)


@frozen
class Requests:
    transport: Remote
    api: Api
    directory: Directory
    audience: inbound.Audience
    inbox: Inbox
    bot: str

    async def preview(self, message: Json, channel: Channel, reading: Reading | None) -> None:
        """Show the inbox a message that has to wait, in case it is a `stop`."""
        request = await self._incoming(message, channel)
        if request and self._is_request(message, request, channel, reading):
            await self.inbox.preview(request)

    async def take_edit(self, message: Json, channel: Channel) -> None:
        edited = await self._incoming(message, channel)
        if edited:
            await self.inbox.edit(edited)

    async def take(self, message: Json, channel: Channel, reading: Reading | None) -> None:
        """Store a message if it is a request. `reading` is None where nothing is bound."""
        request = await self._incoming(message, channel)
        if request is None:
            await self._knock(message, channel)
            return
        if not self._is_request(message, request, channel, reading):
            if not message.get("message_snapshots"):
                await self.inbox.overhear(request)
            return
        # A command gets a short answer, which is not worth a thread.
        if reading and channel.can_have_threads and not COMMAND.match(request.text):
            request = await self._in_new_thread(request)
        self.transport.paces[request.origin.channel].owe()
        await self.inbox.accept(request)
        if reading and request.origin.thread_ts:
            reading.join(request.origin.thread_ts)

    async def _knock(self, message: Json, channel: Channel) -> None:
        if channel.is_direct and inbound.is_from_a_person(message):
            origin = self.audience.origin_of(channel, message["author"])
            text = str(message.get("content"))
            await self.inbox.knock(Incoming(origin, self.bot, message["id"], text))

    def _is_request(
        self, message: Json, said: Incoming, channel: Channel, reading: Reading | None
    ) -> bool:
        joined = channel.owner == self.bot or bool(reading and channel.id in reading.joined)
        return self.audience.is_request(message, addressed=said.addressed, joined=joined)

    async def _incoming(self, message: Json, channel: Channel) -> Incoming | None:
        """None unless an allowed person has said something in it."""
        if not inbound.is_from_a_person(message):
            return None
        if not self.audience.allows(message["author"]["id"]):
            return None
        names = await self.directory.names_of_bot(message, channel, self.bot)
        addressed = channel.is_direct or inbound.addresses(message, self.bot, names)
        said = read(message, self.directory.channels, names).as_request()
        if said.is_empty:
            return None
        text = said.text
        if not text and message.get("message_snapshots"):
            text = FORWARDED_ONE
        return Incoming(
            self.audience.origin_of(channel, message["author"]),
            self.bot,
            message["id"],
            text,
            addressed=addressed,
            context=said.context,
            attachments=said.attachments,
            sent_at=time_of(message["id"]),
            reply_to=inbound.reply_to(message),
        )

    async def _in_new_thread(self, request: Incoming) -> Incoming:
        """Start a thread from the message. If the bot may not, the channel is the conversation."""
        origin = request.origin
        path = f"/channels/{origin.channel}/messages/{request.message_id}/threads"
        name = one_line(request.text, MAX_THREAD_NAME) or "Enso"
        try:
            self.directory.learn_channel(await self.api.call("POST", path, {"name": name}))
        except Rejected as error:
            if not (isinstance(error, Refused) and error.reason_code == THREAD_EXISTS):
                log.warning("No thread can be started in %s: %s", origin.place, error)
                return request
        # A thread has the id of the message that it was started from.
        return evolve(request, origin=evolve(origin, thread_ts=request.message_id))
