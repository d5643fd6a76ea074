"""One group on each platform, behind one interface, with two allowed people and a stranger."""

from contextlib import asynccontextmanager

import pytest

from tests.support import discord_world, slack_api
from tests.support.bot_api import BotApi
from tests.support.discord_api import DiscordApi
from tests.support.harness import eventually


class TelegramGroup(BotApi):
    name = "telegram"
    mention = "@enso_bot"
    members = (42, 43, 666)

    def settings(self):
        self.group = self.add_group(-100, "Family")
        config = self.config()
        config["transports"]["telegram"]["allowed_users"] = [42, 43]
        config["bindings"]["telegram:-100"] = "default"
        return config

    def post(self, text, who=0):
        return self.say(text, user=self.members[who], chat=self.group)

    def change(self, id, text, in_group=False):
        self.edit(id, text, chat=self.group if in_group else None)


class SlackGroup(slack_api.SlackApi):
    name = "slack"
    mention = f"<@{slack_api.BOT}>"
    members = (slack_api.OWNER, slack_api.GUEST, "U666")

    def settings(self):
        config = self.config()
        config["transports"]["slack"] |= {
            "allowed_users": self.members[:2],
            "mention_required": True,
        }
        return config

    def post(self, text, who=0):
        return self.say(text, slack_api.GENERAL, self.members[who])

    def change(self, id, text, in_group=False):
        self.edit(id, text, slack_api.GENERAL if in_group else slack_api.DM)


class DiscordGroup(DiscordApi):
    name = "discord"
    mention = f"<@{discord_world.BOT}>"
    members = ("42", "43", "666")

    def settings(self):
        config = self.config()
        config["transports"]["discord"] |= {"allowed_users": ["42", "43"], "mention_required": True}
        return config

    def post(self, text, who=0):
        return self.say(text, discord_world.GENERAL, self.members[who])

    def change(self, id, text, in_group=False):
        self.rewrite(id, text, discord_world.GENERAL if in_group else None)


GROUPS = [pytest.param(each, marks=pytest.mark.slow) for each in (SlackGroup, DiscordGroup)]
GROUPS.append(TelegramGroup)


@asynccontextmanager
async def serving(enso, platform):
    """The whole service on this platform, once it is receiving. It gives the platform."""
    with platform() as api:
        enso.configure(**api.settings())
        async with enso.running() as env:
            await eventually(lambda: env.parts.transports.get(api.name).health.receiving)
            yield api
