"""A message is stored with the time at which its platform says that it was sent."""

from datetime import UTC, datetime

from enso.chat import store
from tests.support.discord_api import DiscordApi
from tests.support.harness import eventually


async def test_a_stored_message_has_its_platforms_time(enso, bot, slack):
    with DiscordApi() as discord:
        enso.configure(**discord.config())
        async with enso.running() as env:
            health = env.parts.transports.health
            await eventually(lambda: all(each.receiving for each in health().values()))
            bot.say("hello", date=1_700_000_000)
            slack.say("hello", ts="1700000000.500000")
            discord.say("hello", id=str(1_700_000_000_250 - 1_420_070_400_000 << 22))
            await eventually(lambda: bot.replies() and slack.replies() and discord.replies())
            turns = [await env.db.read(store.get_turn, id) for id in (1, 2, 3)]
    assert {turn.message.origin.transport: turn.message.sent_at for turn in turns} == {
        "telegram": datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC),
        "slack": datetime(2023, 11, 14, 22, 13, 20, 500_000, tzinfo=UTC),
        "discord": datetime(2023, 11, 14, 22, 13, 20, 250_000, tzinfo=UTC),
    }
