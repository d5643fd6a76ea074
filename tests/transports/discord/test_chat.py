"""Talking to the whole service through the loopback Discord."""

import pytest

from enso.chat.commands import catalog
from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.transports.discord.interactions import NOT_HERE
from enso.transports.remote import NOT_ALLOWED
from tests.support.discord_world import BOT, BOT_ROLE, GENERAL, OWNER, VOICE, person
from tests.support.harness import eventually


async def test_a_dm_is_one_conversation_and_a_channel_message_starts_a_thread(
    enso, discord, connected
):
    async with connected():
        discord.say("SAY: one")
        discord.say("SAY: @everyone <@42> <@&7> two")
        await eventually(lambda: len(discord.replies()) == 2)
        root = discord.say("SAY: three", GENERAL)
        await eventually(lambda: discord.replies(root))
        discord.say("SAY: four", root)
        discord.say("!status", GENERAL)
        await eventually(lambda: len(discord.replies(root)) == 2 and discord.replies(GENERAL))
    assert discord.replies()[0] == "one"
    assert discord.replies(root) == ["three", "four"]
    assert [call["name"] for call in discord.called("start_thread")] == ["SAY: three"]
    one, two, three, four = enso.calls()
    assert one["session"] == two["session"] != three["session"] == four["session"]
    assert f'Location: "#general" ({GENERAL})\nThread: {root}' in four["prompt"]


async def test_only_allowed_people_who_address_it_are_answered(enso, discord, connected):
    enso.configure(transports={"discord": {"mention_required": True}})
    discord.add_channel("502", "unbound")
    async with connected():
        discord.say("SAY: stranger", user="7")
        discord.say(f"<@{BOT}> SAY: bot", GENERAL, author=person(OWNER, bot=True))
        discord.say(f"<@{BOT}> SAY: hook", GENERAL, webhook_id="3")
        discord.say(f"<@{BOT}> SAY: pin", GENERAL, type=6)
        discord.say("SAY: talk", GENERAL)
        discord.say("SAY: talk", discord.thread(GENERAL))
        discord.say(f"<@{BOT}> hello", "502")
        root = discord.say(f"<@&{BOT_ROLE}> SAY: role", GENERAL)
        await eventually(lambda: discord.replies(root))
        discord.say("SAY: follow-up", root)
        await eventually(lambda: len(discord.replies(root)) == 2)
        (notice,) = await eventually(lambda: discord.replies("502"))
    assert discord.replies(root) == ["role", "follow-up"]
    assert "bindings.discord:502" in notice
    assert len(enso.calls()) == 2


async def test_without_leave_to_start_threads_the_channel_is_the_conversation(
    enso, discord, connected
):
    discord.denied.add((GENERAL, "threads"))
    async with connected():
        discord.say("SAY: one", GENERAL)
        discord.say("SAY: two", GENERAL)
        await eventually(lambda: discord.replies(GENERAL) == ["one", "two"])
    assert len({call["session"] for call in enso.calls()}) == 1


async def test_the_agent_is_shown_what_it_has_not_seen_of_a_thread(enso, discord, connected):
    root = discord.say("The boiler leaks", GENERAL, user="7")
    discord.thread(GENERAL, root)
    discord.say("SAY: not an order", root, user="7")
    async with connected():
        discord.say("What now?", root)
        await eventually(lambda: discord.replies(root))
        discord.say("Call a plumber", root, user="7")
        discord.say("And now?", root)
        await eventually(lambda: discord.replies(root) == ["ok", "ok"])
    first, second = (call["prompt"] for call in enso.calls())
    assert "The boiler leaks" in first and "user7 (7):" in first and "not an order" in first
    assert "Call a plumber" in second and "boiler" not in second


async def test_replies_forwards_and_files_reach_the_agent(enso, discord, connected):
    async with connected():
        photo = discord.file("../plan.txt", b"the plan")
        earlier = discord.say("Look at this", GENERAL, user="7", attachments=[photo])
        discord.signature += 1
        root = discord.reply("Ask <@7> in <#501>", GENERAL, earlier)
        await eventually(lambda: discord.replies(root))
        discord.forward("SAY: planted", attachments=[discord.file("bill.txt", b"12")])
        await eventually(discord.replies)
    reply, forward = (call["prompt"] for call in enso.calls())
    assert "In reply to user7 (7):" in reply and "Ask @user7 (7) in #general (501)" in reply
    assert "A forwarded message:" in forward and discord.replies() == ["ok"]
    uploads = enso.home.workspace("default") / "uploads"
    saved = {path.name: path.read_bytes() for path in uploads.glob("*/*")}
    assert saved == {"plan.txt": b"the plan", "bill.txt": b"12"}


async def test_a_voice_note_is_transcribed(enso, discord, connected):
    transcriber = enso.script("transcribe", "echo 'SAY: heard you'")
    enso.configure(agent={"transcribe": str(transcriber)})
    async with connected():
        discord.say(flags=VOICE, attachments=[discord.file("voice-message.ogg", b"OggS")])
        await eventually(enso.calls)
    assert "heard you" in enso.calls()[0]["prompt"]


async def test_a_person_a_channel_and_a_thread_are_destinations(enso, discord, tmp_path):
    thread = discord.thread(GENERAL)
    report = tmp_path / "report.txt"
    report.write_text("figures")
    async with enso.offline():
        await enso.call("outbox.send", text="person", to=f"discord:dm:{OWNER}")
        await enso.call("outbox.send", text="thread", to=f"discord:{GENERAL}:{thread}")
        await enso.call("outbox.attach", file=str(report), caption="**Q3**", to="discord:501")
        with pytest.raises(EnsoError, match="no channel or person"):
            await enso.call("outbox.send", text="nobody", to="discord:404")
        report.write_bytes(b"x" * (10 * 2**20 + 1))
        with pytest.raises(EnsoError, match="limit"):
            await enso.call("outbox.attach", file=str(report), to="discord:501")
    assert (discord.replies(), discord.replies(thread)) == (["person"], ["thread"])
    (upload,) = discord.messages[GENERAL]
    assert upload["content"] == "**Q3**"
    assert discord.files[upload["attachments"][0]["id"]] == b"figures"


@pytest.mark.parametrize("padding", [0, 2200])
async def test_a_question_is_shown_whole_and_only_its_person_can_answer(
    enso, discord, connected, padding
):
    command = f"perl -e 'print q(done)' {'x' * padding}".strip()
    async with connected():
        discord.say(f"ASK: {command}")
        await eventually(lambda: "Deny" in discord.buttons())
        question, _ = discord.buttons()["Deny"]
        assert command in question["content"] or command in question["embeds"][0]["description"]
        stranger = discord.press("Allow", user="7")
        await eventually(lambda: discord.answers.get(stranger))
        discord.press("Allow")
        await eventually(lambda: "done" in discord.replies() and "Deny" not in discord.buttons())
    assert discord.answers[stranger] == NOT_ALLOWED


async def test_no_note_unfurls_a_link_or_hides_its_own_text(discord, connected):
    place = Place("discord", GENERAL)
    link = "Fetching https://example.com/?secret"
    async with connected() as transport:
        note = await transport.post_note(place, link)
        await transport.edit_note(place, note, link + "x" * 2200)
        await transport.edit_note(place, note, link)
        await eventually(lambda: discord.commands)
        echoed = discord.command("usage", link)
        await eventually(lambda: discord.answers.get(echoed))
    assert discord.gateway.violations == []


async def test_a_command_in_a_chat_between_people_is_not_the_bots_dm(enso, discord, connected):
    discord.channels["88"] = {"id": "88", "type": 1}
    discord.denied.add(("88", "view"))
    async with connected():
        await eventually(lambda: discord.commands)
        elsewhere = discord.command("usage", channel="88")
        assert await eventually(lambda: discord.answers.get(elsewhere)) == NOT_HERE
        await enso.call("outbox.send", text="Private", to=f"discord:dm:{OWNER}")
    assert discord.replies() == ["Private"]
    assert enso.sql("SELECT 1 FROM _enso_turns") == []


async def test_slash_commands_are_registered_and_carried_out(enso, discord, connected):
    async with connected():
        await eventually(lambda: discord.commands)
        stranger = discord.command("restart", user="7")
        owner = discord.command("usage", "30d")
        await eventually(lambda: discord.answers.get(stranger) and discord.answers.get(owner))
        await eventually(discord.replies)
    assert discord.answers == {stranger: NOT_ALLOWED, owner: "You sent /usage 30d"}
    assert enso.sql("SELECT state FROM _enso_turns") == [("handled",)]
    assert all(catalog.parse(f"/{name}", "/")[0] for name in catalog.MENU.listed)


@pytest.mark.slow
async def test_a_silent_status_message_can_stop_the_turn_and_is_removed(enso, discord, connected):
    async with connected():
        discord.say("SLEEP: 300")
        await eventually(lambda: "Stop" in discord.buttons())
        assert discord.replies() == []
        discord.press("Stop")
        await eventually(lambda: discord.replies() == ["Stopped."] and not discord.buttons())


async def test_the_doctor_names_the_channels_that_cannot_be_read(enso, discord, connected):
    discord.add_channel("502", "hidden")
    discord.say("earlier", GENERAL, user="7")
    discord.denied |= {("502", "view"), (GENERAL, "history")}
    enso.configure(bindings={"discord:502": "default"})
    enso.configure(transports={"discord": {"allowed_users": [OWNER, "alex"]}})
    async with connected() as transport:
        await eventually(lambda: len(transport.health.warnings) == 2)
        found = str(await enso.call("upkeep.doctor.run"))
    assert "discord:502 cannot be read" in found and "read message history" in found
    assert "'alex', which is not a user id" in found.replace("\\", "")
