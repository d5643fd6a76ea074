"""Handing Telegram's messages and presses to the inbox, if they are meant for Enso."""

from attrs import define, evolve

from enso.core.place import Origin
from enso.transports.base import Inbox, Incoming, Press
from enso.transports.remote import NOT_ALLOWED, Bot, Remote
from enso.transports.telegram import addressing, inbound
from enso.transports.telegram.api import Api, Json
from enso.transports.telegram.groups import Groups, message_key
from enso.transports.telegram.reader import answered_message, is_forward


@define
class Requests:
    """While it is pairing it hears everyone, though only in private."""

    transport: Remote
    api: Api
    groups: Groups
    inbox: Inbox
    bot_id: str
    is_pairing: bool
    _bot: Bot | None = None

    def is_welcome(self, message: Json) -> bool:
        """Whether an allowed person sent it."""
        sender = addressing.sender_of(message)
        if sender is None:
            return False
        if self.is_pairing:
            return addressing.is_private(message)
        return self._allows(sender)

    async def take(self, pieces: list[Json], message_id: str) -> None:
        """Store an allowed person's message, unless it is only talk in a group."""
        message = await self._incoming(pieces, message_id)
        if message and message.addressed:
            self.transport.paces[message.origin.channel].owe()
            await self.inbox.accept(message)
        elif message and not any(map(is_forward, pieces)):
            await self.inbox.overhear(message)

    async def take_edit(self, edited: Json) -> None:
        """Pass on a person's edit. A live location's moves come as edits too, but have no words."""
        if self.is_welcome(edited) and ("text" in edited or "caption" in edited):
            message = await self._incoming([edited], str(edited["message_id"]))
            if message:
                await self.inbox.edit(message)

    async def preview(self, piece: Json) -> None:
        """Show the inbox a message that has to wait, in case it is a `stop`."""
        if self.is_welcome(piece):
            message = await self._incoming([piece], str(piece["message_id"]))
            if message and message.addressed:
                await self.inbox.preview(message)

    async def knock(self, message: Json) -> None:
        """Pass on what a stranger says in private, in case it is an invitation's code."""
        if addressing.sender_of(message) and addressing.is_private(message):
            origin = addressing.origin_of(message["from"], message)
            text = str(message.get("text"))
            await self.inbox.knock(Incoming(origin, self.bot_id, str(message["message_id"]), text))

    async def press(self, query: Json) -> str:
        """Handle a button, and return a few words for whoever pressed it."""
        sender = query["from"]
        if not self._allows(str(sender["id"])):
            return NOT_ALLOWED
        origin = addressing.origin_of(sender, query.get("message") or {"chat": sender})
        return await self.inbox.press(Press(await self._as_known(origin), query.get("data", "")))

    async def take_notice(self, message: Json) -> None:
        """Remember that a group has moved or a topic has a name, whoever brought that about."""
        match message:
            case {"chat": {"id": int(old_id)}, "migrate_to_chat_id": int(new_id)}:
                await self._take_move(str(old_id), str(new_id))
            case {"chat": {"id": int(new_id)}, "migrate_from_chat_id": int(old_id)}:
                await self._take_move(str(old_id), str(new_id))
            case {"chat": {"id": int(id)}, "message_thread_id": int(topic)}:
                name = addressing.name_given_to_topic(message)
                if name:
                    await self._take_name(message, str(id), str(topic), name)

    # Anyone can add a bot to a group, so what strangers do there must not fill the database.

    async def _take_move(self, old_id: str, new_id: str) -> None:
        if self.groups.is_bound(old_id):
            await self.groups.record_move(old_id, new_id)

    async def _take_name(self, notice: Json, chat: str, topic: str, name: str) -> None:
        if self.groups.is_bound(await self.groups.known_as(chat)) or self.is_welcome(notice):
            await self.groups.name_topic(chat, topic, name)

    def _allows(self, user: str) -> bool:
        return self.is_pairing or user in self.api.settings().allowed_users

    async def _me(self) -> Bot:
        if self._bot is None:
            self._bot = await self.transport.verify()
        return self._bot

    async def _incoming(self, pieces: list[Json], message_id: str) -> Incoming | None:
        """None for a notice, another bot's command, or talk in a group that is not bound."""
        first = pieces[0]
        addressed = True
        if not addressing.is_private(first):
            me = await self._me()
            if addressing.welcomes(first, me):
                pieces = [{key: first[key] for key in _ENVELOPE} | {"text": "/start"}]
            else:
                addressed = any(addressing.addresses(each, me, self.inbox.menu) for each in pieces)
        chat = str(first["chat"]["id"])
        if not addressed and not self.groups.is_bound(await self.groups.known_as(chat)):
            return None
        message = inbound.incoming(pieces, self.bot_id, message_id)
        if message is None:
            return None
        text: str | None = message.text
        if "@" in message.text:
            text = addressing.without_address(message.text, await self._me())
        if text is None:
            return None
        origin = await self._as_known(message.origin)
        key = message_key(origin.channel, message.origin.channel, message_id)
        reply_to = ""
        if answered := answered_message(first).get("message_id"):
            reply_to = message_key(origin.channel, message.origin.channel, answered)
        return evolve(
            message,
            origin=origin,
            message_id=key,
            text=text,
            reply_to=reply_to,
            addressed=addressed,
        )

    async def _as_known(self, origin: Origin) -> Origin:
        """The origin with the id by which Enso knows its chat, and its topic's present name."""
        known_as = await self.groups.known_as(origin.channel)
        if not origin.is_direct and not self.groups.is_bound(known_as):
            await self.groups.find_moves(self.api)
        if origin.topic:
            name = await self.groups.topic_name(origin.channel, origin.topic)
            origin = evolve(origin, topic_name=name or origin.topic_name)
        return evolve(origin, channel=await self.groups.known_as(origin.channel))


_ENVELOPE = ("message_id", "chat", "from", "date")
