"""What a loopback Discord holds, and what people do in it."""

import re
import time
from collections import defaultdict
from datetime import UTC, datetime
from urllib.parse import quote

from tests.support.chat_server import ChatServer, Refusal
from tests.support.discord_gateway import Gateway

TOKEN = "not-a-real.token." + "d" * 27
BOT = "900"
OWNER = "42"
SERVER = "500"
GENERAL = "501"
BOT_ROLE = "590"
NO_EMBEDS = 1 << 2
SILENT = 1 << 12
VOICE = 1 << 13


def person(id, **fields):
    return {"id": id, "username": f"user{id}", "discriminator": "0", "avatar": None} | fields


class DiscordWorld(ChatServer):
    """One server, with the channel #general. The id of a person's DM is not the person's own."""

    def __init__(self, burst=None):
        super().__init__(burst)
        self.token = TOKEN
        self.application = "901"
        self.me = person(BOT, username="enso", bot=True)
        self.gateway = Gateway(self, self._changed)
        self.people = {OWNER}
        self.channels = {}
        self.messages = defaultdict(list)  # By channel, oldest first.
        self.sent = []  # Every message of the bot's, as it was first sent.
        self.pings = []  # Each text of the bot's that notified someone by a mention.
        self.commands = []
        self.answers = {}  # What each interaction was told.
        self.files = {}
        self.nonces = {}
        self.signature = 1  # Raising it expires every file's address.
        self.denied = set()  # Pairs of a channel and "view", "history" or "threads".
        self._interactions = {}
        self._last_id = 0
        self.add_channel(GENERAL, "general")

    @property
    def socket_url(self):
        return "ws" + self.url.removeprefix("http")

    def config(self):
        """The keys for `Enso.configure` that bind the owner's DM and #general."""
        api_url = f"{self.url}/api/v10"
        discord = {"bot_token": TOKEN, "api_url": api_url, "allowed_users": [OWNER]}
        bindings = {f"discord:dm:{OWNER}": "default", f"discord:{GENERAL}": "default"}
        return {"transports": {"discord": discord}, "bindings": bindings}

    # What people do.

    def add_channel(self, id, name, type=0):
        place = {"guild_id": SERVER, "position": 0, "permission_overwrites": [], "parent_id": "599"}
        self.channels[id] = {"id": id, "type": type, "name": name} | place

    def dm(self, user=OWNER):
        self.people.add(user)
        id = f"7000{user}"
        self.channels.setdefault(id, {"id": id, "type": 1, "recipients": [person(user)]})
        return id

    def say(self, text="", channel=None, user=OWNER, **fields):
        """Send a message, by default in the person's DM, and return its id."""
        with self._changed:
            fields = {"content": text, "author": person(user)} | fields
            return self._add(channel or self.dm(user), fields)["id"]

    def rewrite(self, id, text, channel=None):
        """Edit one's own message."""
        with self._changed:
            message = self._find(channel or self.dm(), id)
            message |= {"content": text, "edited_timestamp": "2026-01-01T00:01:00+00:00"}
            self.announce(message, "MESSAGE_UPDATE")

    def reply(self, text, channel, to, **fields):
        earlier = self._find(channel, to)
        reference = {"type": 0, "message_id": to, "channel_id": channel}
        quoted = {"referenced_message": earlier, "message_reference": reference}
        return self.say(text, channel, type=19, **quoted, **fields)

    def forward(self, text, channel=None, attachments=()):
        snapshot = {"type": 0, "content": text, "attachments": list(attachments), "embeds": []}
        snapshot |= {"timestamp": "2026-01-01T00:00:00+00:00", "edited_timestamp": None}
        reference = {"type": 1, "message_id": "1", "channel_id": GENERAL}
        snapshots = [{"message": snapshot}]
        return self.say("", channel, message_reference=reference, message_snapshots=snapshots)

    def file(self, name, data):
        """A file to put among a message's `attachments`."""
        id = self._new_id()
        self.files[id] = data
        url = f"{self.url}/attachments/{id}/{quote(name, safe='')}?ex={self.signature}"
        return {"id": id, "filename": name, "size": len(data), "url": url, "proxy_url": url}

    def thread(self, channel, root=None, owner=OWNER, name="A thread", type=11):
        with self._changed:
            id = root or self._new_id()
            details = {"archived": False, "auto_archive_duration": 1440}
            details["archive_timestamp"] = "2026-01-01T00:00:00+00:00"
            thread = {"id": id, "type": type, "name": name, "guild_id": SERVER}
            thread |= {"parent_id": channel}
            thread |= {"owner_id": owner, "message_count": 0, "member_count": 1}
            self.channels[id] = thread | {"thread_metadata": details}
            self.gateway.dispatch("THREAD_CREATE", self.channels[id] | {"newly_created": True})
            return id

    def archive(self, thread):
        at = datetime.now(UTC).isoformat()
        self.channels[thread]["thread_metadata"] |= {"archived": True, "archive_timestamp": at}

    def announce(self, message, event="MESSAGE_CREATE"):
        """Deliver a message's event. Unlike history, it names the server."""
        if "guild_id" in self.channels[message["channel_id"]]:
            message = message | {"guild_id": SERVER, "member": {"roles": [], "flags": 0}}
        self.gateway.dispatch(event, message)

    def buttons(self):
        """The buttons now showing: label -> (message, data)."""
        with self._changed:
            return {
                button["label"]: (message, button["custom_id"])
                for messages in self.messages.values()
                for message in messages
                for row in message["components"]
                for button in row["components"]
            }

    def press(self, label, user=OWNER):
        """Press a button that is showing, and return the key of its entry in `answers`."""
        message, data = self.buttons()[label]
        pressed = {"custom_id": data, "component_type": 2}
        return self._interact(message["channel_id"], user, type=3, data=pressed, message=message)

    def command(self, name, text=None, channel=None, user=OWNER):
        """Choose a slash command from the menu."""
        (command,) = (each for each in self.commands if each["name"] == name)
        data = {"id": command["id"], "name": name, "type": 1}
        if text:
            data["options"] = [{"type": 3, "name": command["options"][0]["name"], "value": text}]
        return self._interact(channel or self.dm(user), user, type=2, data=data)

    def replies(self, channel=None):
        """The texts that notified this channel or thread, so not status messages."""
        channel = channel or self.dm()
        loud = (sent for sent in list(self.sent) if not sent["flags"] & SILENT)
        return [sent["content"] for sent in loud if sent["channel_id"] == channel]

    def servers(self):
        visible = [
            each
            for each in self.channels.values()
            if "guild_id" in each and (each["id"], "view") not in self.denied
        ]
        channels = [each for each in visible if "thread_metadata" not in each]
        threads = [each for each in visible if "thread_metadata" in each]
        active = [each for each in threads if not each["thread_metadata"]["archived"]]
        server = {"id": SERVER, "name": "Home", "unavailable": False, "member_count": 2}
        return [server | {"roles": self.get_roles(SERVER), "channels": channels, "threads": active}]

    def _interact(self, channel, user, **fields):
        id = self._new_id()
        interaction = {"id": id, "token": f"interaction-{id}", "application_id": self.application}
        interaction |= {"channel_id": channel, "channel": self.channels[channel], "version": 1}
        interaction["attachment_size_limit"] = 10 * 2**20
        if "guild_id" in self.channels[channel]:
            member = {"user": person(user), "roles": [], "flags": 0}
            interaction |= {"guild_id": SERVER, "member": member, "context": 0}
        else:
            # The bot's own DM, or else one between people, where its commands may be offered too.
            interaction |= {"user": person(user), "context": 1 if channel == self.dm(user) else 2}
        self._interactions[interaction["token"]] = id
        self.gateway.dispatch("INTERACTION_CREATE", interaction | fields)
        return id

    def _new_id(self):
        with self._changed:
            # The low bits keep an id above the lowest one of its millisecond, as real ones are.
            now = (int(time.time() * 1000) - 1_420_070_400_000) << 22 | 1 << 12
            self._last_id = max(self._last_id + 1, now)
            return str(self._last_id)

    def _add(self, channel, fields):
        text = fields["content"]
        users = re.findall(r"<@!?(\d+)>", text)
        message = {
            "id": self._new_id(),
            "type": 0,
            "channel_id": channel,
            "timestamp": "2026-01-01T00:00:00+00:00",
            "edited_timestamp": None,
            "flags": 0,
            "mentions": [self.me if id == BOT else person(id) for id in users],
            "mention_roles": re.findall(r"<@&(\d+)>", text),
            "mention_everyone": False,
            "attachments": [],
            "embeds": [],
            "components": [],
            "pinned": False,
            "tts": False,
        } | fields
        self.messages[channel].append(message)
        self.channels[channel]["last_message_id"] = message["id"]
        self.channels[channel].get("thread_metadata", {})["archived"] = False
        self.announce(message)
        return message

    def get_roles(self, server):
        own = {"id": BOT_ROLE, "name": "enso", "tags": {"bot_id": BOT}}
        return [{"id": server, "name": "@everyone"}, own]

    def get_channel(self, id):
        if id not in self.channels:
            raise Refusal(404, 10003, "Unknown Channel")
        if (id, "view") in self.denied:
            raise Refusal(403, 50001, "Missing Access")
        return self.channels[id]

    def _find(self, channel, id):
        self.get_channel(channel)
        for message in self.messages[channel]:
            if message["id"] == id:
                return message
        raise Refusal(404, 10008, "Unknown Message")
