"""What people type from habit."""

import os

import pytest

from enso.chat import inbox, store
from enso.chat.commands.catalog import is_plain_stop
from enso.chat.model import agent_for
from enso.core.place import DIRECT, Origin
from enso.settings.format import config_source
from enso.store.schema import blank
from enso.transports.base import Attachment, Incoming
from tests.support.harness import eventually, is_running

LABELS = "SELECT value ->> 'label' FROM _enso_outbox, json_each(buttons)"
ORIGIN = Origin("telegram", "42", "Owner", "42", DIRECT)


@pytest.fixture
def send(enso, bot):
    """Store a message as the router does. It gives the last reply, with its buttons' labels."""
    db = blank()

    def send(text, **fields):
        config = config_source(enso.home).current()
        message = Incoming(ORIGIN, "1", os.urandom(4).hex(), text, **fields)
        db.execute("DELETE FROM _enso_buttons; DELETE FROM _enso_outbox")
        inbox.admit(db, message, "default", config, "/")
        send.agent = str(agent_for(config, "default", store.choice(db, ORIGIN.conversation)))
        labels = [label for (label,) in db.execute(LABELS)]
        return "".join(text for (text,) in db.execute("SELECT text FROM _enso_outbox")), labels

    return send


@pytest.mark.parametrize(
    ("text", "agent"),
    [
        ("/model codex", "codex default high"),
        ("/model Codex low", "codex default low"),
        ("/model gpt-6.2-sol", "codex gpt-6.2-sol high"),
        ("/model codex gpt-6.3-sol max", "codex gpt-6.3-sol max"),
        ("/model Low", "claude opus low"),
        ("/model Sonnet medium", "claude sonnet medium"),
        ("/model Claude Code haiku", "claude haiku high"),
        ("/model claude-opus-4-5", "claude claude-opus-4-5 high"),
        ("/model “sonet”", "claude sonet high"),
        ("/model sonet", "claude opus high"),
        ("/model codx", "claude opus high"),
        ("/model hihg", "claude opus high"),
        ("/model one two three", "claude opus high"),
        ("/think low", "claude opus low"),
        ("/think harder", "claude opus xhigh"),
        ("/think banana", "claude opus high"),
    ],
)
def test_a_word_after_model_means_what_it_names(enso, send, text, agent):
    enso.configure(providers={"codex": {}})
    send(text)
    assert send.agent.lower() == agent


def test_bare_commands_and_near_misses_have_buttons(enso, send):
    enso.configure(providers={"codex": {}})
    assert send("/model")[1] == ["sonnet", "haiku", "Codex", "Low effort", "Medium effort"]
    assert send("/think")[1][:3] == ["Low", "Medium", "High"]
    asked = ("Not changed yet. Did you mean `sonnet`?", ["Use sonnet", "Keep sonet"])
    assert send("/model sonet") == asked
    assert send("/think about the holiday") == ("", [])


def test_start_reset_and_cancel(send):
    greeting, _ = send("/start")
    assert greeting.count("\n- ") == 3 and "/help" in greeting and "/restart" not in greeting
    assert send("/reset")[0].startswith("Cleared.")
    send("hello")
    assert "Dropped 1 queued message." in send("/cancel")[0]


def test_a_voice_note_without_transcription_offers_it_once_a_day(enso, send):
    note = [Attachment("ref", "voice.ogg", is_voice=True)]
    enso.configure(agent={"transcribe": "whisper"})
    assert send("", attachments=note)[1] == []
    enso.configure(agent={"transcribe": None})
    assert send("", attachments=note)[1] == ["Install"]
    assert send("", attachments=note)[1] == []


@pytest.mark.slow
async def test_buttons_add_a_provider_and_settle_a_near_miss(enso, owner, bot, monkeypatch):
    async def press(label, outcome):
        await eventually(lambda: label in bot.buttons())
        bot.press(label)
        await eventually(lambda: any(outcome in reply for reply in bot.replies()))

    folder = os.path.dirname(enso.script("codex", "true"))
    monkeypatch.setenv("PATH", f"{folder}:/usr/bin:/bin")
    async with enso.running() as env:
        assert "Grok is not installed" in await owner.ask("/model grok")
        await owner.ask("/model sonet")
        await press("Keep sonet", "claude · sonet · high. I do not know that model.")
        await owner.ask("/model codex")
        await press("Add Codex", "uses codex · default · high")
        assert "codex" in env.config.providers


async def test_a_plain_stop_is_the_command_only_during_a_turn(enso, owner):
    async with enso.running():
        owner.say("SLEEP: 600")
        (call,) = await eventually(enso.calls)
        assert await owner.ask("Stop!") == "Stopped."
        await eventually(lambda: not is_running(call["pid"]))
        assert await owner.ask("stop") == "ok"
    assert not any(map(is_plain_stop, ("stop the server", "don't stop", "bus stop")))


async def test_reminders_are_listed_in_words_but_private_ones_not_in_a_group(enso, owner, bot):
    group = bot.add_group(-100, "Family")
    enso.configure(bindings={"telegram:-100": "default"})
    async with enso.running():
        await enso.call("beats.remind", text="Take the *pills*", schedule="30 7 * * 1-5")
        listing = await owner.ask("/reminders")
        assert listing.startswith("1. `Take the *pills*` · every weekday at 7:30, next ")
        assert "no reminders" in await owner.reply_to(bot.say("/reminders", chat=group))
        await eventually(lambda: "Cancel 1" in bot.buttons())
        bot.press("Cancel 1")
        await eventually(lambda: enso.sql("SELECT 1 FROM _enso_beats WHERE state = 'cancelled'"))
