"""The loopback Discord driven by discord.py, which knows nothing of Enso; and a real CLI on it."""

import asyncio  # noqa: TID251
import io

import pytest

from tests.real.person import needing_approval
from tests.support.discord_api import DiscordApi
from tests.support.discord_world import BOT, BOT_ROLE, GENERAL, OWNER, SILENT, TOKEN, VOICE
from tests.support.harness import PATIENCE, until

pytestmark = pytest.mark.real


@pytest.fixture
def api():
    with DiscordApi(burst=12) as api:
        yield api
        assert api.gateway.violations == []


@pytest.fixture
def discord(api, monkeypatch):
    """discord.py, pointed at the loopback server. Importing it would slow every collection."""
    import discord
    import yarl

    monkeypatch.setattr(discord.http.Route, "BASE", f"{api.url}/api/v10")
    gateway = yarl.URL(api.socket_url)
    monkeypatch.setattr(discord.gateway.DiscordWebSocket, "DEFAULT_GATEWAY", gateway)
    return discord


def drive(discord, steps, token=TOKEN):
    """Run `steps(client)` once a client is ready. A failure to connect is raised."""

    async def main():
        async with discord.Client(
            intents=discord.Intents(37377), guild_ready_timeout=0.2
        ) as client:

            async def when_ready():
                await client.wait_until_ready()
                await steps(client)

            tasks = [asyncio.create_task(each) for each in (client.start(token), when_ready())]
            done, _ = await asyncio.wait(tasks, timeout=PATIENCE, return_when="FIRST_COMPLETED")
            done.pop().result()

    asyncio.run(main())


async def hear(client, act, event="message"):
    """The next event that a person causes by `act`."""
    waiting = client.wait_for(event, check=lambda it: getattr(it, "author", None) != client.user)
    act()
    return await waiting


def test_discord_py_reads_the_gateways_events(api, discord):
    async def steps(client):
        assert client.user.id == int(BOT)
        assert client.guilds[0].get_role(int(BOT_ROLE)).tags.bot_id == int(BOT)
        clip = api.file("voice-message.ogg", b"OggS")
        voice = await hear(client, lambda: api.say(flags=VOICE, attachments=[clip]))
        assert voice.guild is None and voice.flags.voice
        assert await voice.attachments[0].read() == b"OggS"

        first = await hear(client, lambda: api.say(f"<@{BOT}> hi", GENERAL))
        assert first.channel.name == "general" and client.user.mentioned_in(first)
        reply = await hear(client, lambda: api.reply("yes", GENERAL, str(first.id)))
        assert reply.reference.resolved.content == first.content
        forward = await hear(client, lambda: api.forward("passed on"))
        assert forward.message_snapshots[0].content == "passed on"
        inside = await hear(client, lambda: api.say("inside", api.thread(GENERAL)))
        assert inside.channel.parent_id == int(GENERAL)

        def away():
            api.gateway.send(7)
            api.say("meanwhile")

        assert (await hear(client, away)).content == "meanwhile"
        assert (api.gateway.identifies, api.gateway.resumes) == (1, 1)

    drive(discord, steps)


def test_discord_py_agrees_with_the_api(api, discord):
    async def steps(client):
        general = client.get_channel(int(GENERAL))
        sent = await general.send("😀" * 2000, nonce="once", silent=True)
        assert (await general.send("again", nonce="once")).id == sent.id
        assert api.sent[0]["flags"] & SILENT
        assert (await sent.edit(content="short")).content == "short"
        thread = await sent.create_thread(name="Talk")
        assert thread.id == sent.id
        upload = await thread.send(file=discord.File(io.BytesIO(b"bytes"), "b.bin"))
        assert await upload.attachments[0].read() == b"bytes"
        await upload.delete()

        direct = await client.create_dm(discord.Object(int(OWNER)))
        await direct.send("@everyone", allowed_mentions=discord.AllowedMentions.none())
        await direct.send("@here")
        assert api.pings == ["@here"]
        ids = [int(api.say(str(number))) for number in range(130)]
        later = direct.history(limit=None, after=discord.Object(ids[9]))
        assert [message.id async for message in later] == ids[10:]
        earlier = direct.history(limit=3, before=discord.Object(ids[9]))
        assert [message.id async for message in earlier] == ids[8:5:-1]

        for call, code in (
            (general.send("x" * 2001), 50035),
            (general.send(" "), 50006),
            (sent.create_thread(name="Twice"), 160004),
            (upload.delete(), 10008),
            (client.fetch_channel(404), 10003),
        ):
            with pytest.raises(discord.HTTPException) as raised:
                await call
            assert raised.value.code == code
        while not api.throttled:
            await general.send("It waits and tries again")

    drive(discord, steps)


def test_discord_py_agrees_on_buttons_and_commands(api, discord):
    async def steps(client):
        view = discord.ui.View()
        view.add_item(discord.ui.Button(label="Go", custom_id="go"))
        await client.get_channel(int(GENERAL)).send("Well?", view=view)
        press = await hear(client, lambda: api.press("Go"), "interaction")
        assert (press.data["custom_id"], press.user.id) == ("go", int(OWNER))
        await press.response.send_message("Gone", ephemeral=True)
        assert api.answers == {str(press.id): "Gone"}

        tree = discord.app_commands.CommandTree(client)

        @tree.command(description="Show the usage")
        async def usage(interaction, text: str):
            await interaction.response.defer(ephemeral=True)
            client.dispatch("used", text)

        await tree.sync()
        assert await hear(client, lambda: api.command("usage", "30d"), "used") == "30d"

    drive(discord, steps)


def test_discord_py_understands_the_refusals_to_connect(api, discord):
    with pytest.raises(discord.LoginFailure):
        drive(discord, None, token="wrong")
    api.gateway.may_read_content = False
    with pytest.raises(discord.PrivilegedIntentsRequired):
        drive(discord, None)


@pytest.mark.parametrize("real", ["claude"], indirect=True)
def test_a_real_agent_asks_in_a_thread_and_answers_there(real, api):
    real.start_anew()
    real.configure(**api.config())
    real.serve()
    root = api.say(needing_approval(real, "perl -e 'mkdir q(made)'"), GENERAL)
    until(lambda: "Allow" in api.buttons())
    api.press("Allow")
    until(lambda: len(api.replies(root)) == 2 and not api.buttons())
    assert (real.home.workspace("default") / "made").is_dir()
