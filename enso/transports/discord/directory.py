"""What Enso has learnt of channels, threads, direct messages and the bot's own roles."""

from attrs import Factory, define, frozen

from enso.core.text import well_formed
from enso.transports.base import Rejected
from enso.transports.discord.api import UNKNOWN_CHANNEL, Api, Json, Refused

_DIRECT = 1
_TEXT = 0
_TEXT_KINDS = (_TEXT, 5)
_THREAD_KINDS = (10, 11, 12)
_FORUM_KINDS = (15, 16)


@frozen
class Channel:
    """A channel, thread or direct message. Only a thread has a `parent` and an `owner`."""

    id: str
    kind: int
    name: str = ""
    server: str = ""
    parent: str = ""
    owner: str = ""
    last_message: int = 0  # As it was when the channel was learnt.

    @property
    def is_direct(self) -> bool:
        return self.kind == _DIRECT

    @property
    def is_forum(self) -> bool:
        """A forum has threads, and no messages of its own."""
        return self.kind in _FORUM_KINDS

    @property
    def can_have_threads(self) -> bool:
        return self.kind in _TEXT_KINDS


@define
class Directory:
    """The gateway tells most of this unasked. The rest is fetched when it is first needed."""

    api: Api
    channels: dict[str, Channel] = Factory(dict)
    _direct: dict[str, Channel] = Factory(dict)  # By person.
    _roles: dict[str, list[str]] = Factory(dict)  # The bot's own, by server.

    def learn_server(self, server: Json, bot: str) -> None:
        for channel in [*server.get("channels", ()), *server.get("threads", ())]:
            self.learn_channel(channel | {"guild_id": server["id"]})
        if "roles" in server:
            self._roles[server["id"]] = _own_roles(server["roles"], bot)

    def learn_channel(self, data: Json) -> Channel:
        parent = ""
        if data["type"] in _THREAD_KINDS:  # Any other channel's parent is only its category.
            parent = data["parent_id"]
        channel = Channel(
            data["id"],
            data["type"],
            name=well_formed(data.get("name") or ""),
            server=data.get("guild_id") or "",
            parent=parent,
            owner=data.get("owner_id") or "",
            last_message=int(data.get("last_message_id") or 0),
        )
        self.channels[channel.id] = channel
        return channel

    def learn_direct(self, id: str, person: str) -> None:
        channel = Channel(id, _DIRECT)
        self.channels[id] = channel
        self._direct[person] = channel

    async def channel(self, id: str) -> Channel:
        if id not in self.channels:
            self.learn_channel(await self.api.get(f"/channels/{id}"))
        return self.channels[id]

    async def direct(self, person: str) -> Channel:
        if person not in self._direct:
            opened = await self.api.call("POST", "/users/@me/channels", {"recipient_id": person})
            self.learn_direct(opened["id"], person)
        return self._direct[person]

    async def channel_or_direct(self, id: str) -> Channel:
        """The channel with this id, or else the person's direct messages. The ids look alike."""
        if id in self._direct:
            return self._direct[id]
        try:
            return await self.channel(id)
        except Refused as error:
            if error.reason_code != UNKNOWN_CHANNEL:
                raise
        try:
            return await self.direct(id)
        except Refused as error:
            raise Rejected(
                f"{id} is no channel or person that the bot can reach. {error}"
            ) from None

    async def archived_threads(self, channel: Channel, since: int) -> list[Channel]:
        """At least those with a message after the id `since`, the longest quiet first."""
        listed = []
        if channel.can_have_threads or channel.is_forum:
            listed += await self.api.archived_threads(channel.id, since)
        if channel.kind == _TEXT:
            listed += await self.api.archived_private_threads(channel.id)
        return sorted(map(self.learn_channel, listed), key=lambda thread: thread.last_message)

    async def names_of_bot(self, message: Json, channel: Channel, bot: str) -> list[str]:
        """The ways of mentioning the bot. Autocomplete often picks its role, which has its name."""
        if message.get("mention_roles") and channel.server not in self._roles:
            try:
                roles = await self.api.get(f"/guilds/{channel.server}/roles")
            except Rejected:
                roles = []
            self._roles.setdefault(channel.server, _own_roles(roles, bot))
        own_roles = self._roles.get(channel.server, [])
        return [f"<@{bot}>", f"<@!{bot}>", *(f"<@&{role}>" for role in own_roles)]


def _own_roles(roles: list[Json], bot: str) -> list[str]:
    return [role["id"] for role in roles if (role.get("tags") or {}).get("bot_id") == bot]
