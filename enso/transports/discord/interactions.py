"""Slash commands and button presses. They are not messages, so history does not hold them."""

import logging
from functools import partial

import trio
from attrs import frozen

from enso.core.errors import EnsoError
from enso.core.place import Origin
from enso.core.text import well_formed
from enso.transports.base import Inbox, Incoming, Press
from enso.transports.discord.api import Api, Json, time_of, without_previews
from enso.transports.discord.directory import Directory
from enso.transports.discord.inbound import Audience
from enso.transports.discord.render import as_note
from enso.transports.pace import persist
from enso.transports.remote import NOT_ALLOWED, Remote, courtesy

DEFER_SECONDS = 3.0  # Discord takes no first answer after this.
ANSWER_SECONDS = 30.0
NOT_HERE = "I cannot answer here. Write to me directly, or in a server that I am in."
_IN_THE_BOTS_DM = 1
_IN_A_PRIVATE_CHAT = 2  # Between people, one of whom has added the app to their own account.
_COMMAND = 2
_PRESS = 3
_DEFER_PRIVATELY = {"type": 5, "data": {"flags": 64}}
_WORDS = {"type": 3, "name": "text", "description": "What follows the command, if anything"}
log = logging.getLogger(__name__)


@frozen
class Interactions:
    transport: Remote
    api: Api
    directory: Directory
    audience: Audience
    inbox: Inbox
    bot: str

    async def register(self, application: str) -> None:
        """Put the chat commands into Discord's menu, in place of any that the bot had."""
        menu = [
            {"name": name, "description": description, "options": [_WORDS]}
            for name, description in self.inbox.menu.listed.items()
        ]
        put = partial(self.api.call, "PUT", f"/applications/{application}/commands", menu)
        await persist(put, ANSWER_SECONDS)

    async def handle(self, interaction: Json) -> None:
        """Act on it, and tell that person alone what came of it."""
        if interaction["type"] not in (_COMMAND, _PRESS):
            return
        token = interaction["token"]
        callback = f"/interactions/{interaction['id']}/{token}/callback"
        with trio.move_on_after(DEFER_SECONDS):
            await courtesy(partial(self.api.call, "POST", callback, _DEFER_PRIVATELY))
        try:
            words = await self._act(interaction)
        except EnsoError as error:
            words = f"That did not work. {error}"
        except Exception:
            log.exception("A command or a button press could not be handled")
            words = "That did not work. The details are in `enso logs`."
        answer = f"/webhooks/{interaction['application_id']}/{token}/messages/@original"
        edit = partial(self.api.call, "PATCH", answer, without_previews(as_note(words or "Done.")))
        await persist(edit, ANSWER_SECONDS)

    async def _act(self, interaction: Json) -> str:
        user = interaction.get("user") or interaction["member"]["user"]
        if not self.audience.allows(user["id"]):
            return NOT_ALLOWED
        if interaction.get("context") == _IN_A_PRIVATE_CHAT:
            return NOT_HERE
        if interaction.get("context") == _IN_THE_BOTS_DM:
            self.directory.learn_direct(interaction["channel_id"], user["id"])
        channel = await self.directory.channel(interaction["channel_id"])
        origin = self.audience.origin_of(channel, user)
        if interaction["type"] == _PRESS:
            return await self.inbox.press(Press(origin, interaction["data"]["custom_id"]))
        return await self._command(origin, interaction)

    async def _command(self, origin: Origin, interaction: Json) -> str:
        data = interaction["data"]
        words = [str(option["value"]) for option in data.get("options", ())]
        text = well_formed(" ".join([f"/{data['name']}", *words]))
        self.transport.paces[origin.channel].owe()
        id = interaction["id"]
        await self.inbox.accept(Incoming(origin, self.bot, id, text, sent_at=time_of(id)))
        if origin.binding not in self.audience.bindings():
            return f"{origin.binding} is not bound to a workspace."
        return f"You sent {text}"
