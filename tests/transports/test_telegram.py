"""What Telegram brings besides plain text."""

import json

import pytest

from enso.transports.hub import Transports
from enso.transports.telegram import poller
from tests.support.bot_api import TOKEN
from tests.support.chat_server import DROP, LOSE_ANSWER
from tests.support.harness import eventually


@pytest.fixture(autouse=True)
def quick_gathering(monkeypatch):
    monkeypatch.setattr(poller, "GATHER_SECONDS", 0.05)


def asked(enso):
    return [json.loads(row) for (row,) in enso.sql("SELECT message FROM _enso_turns ORDER BY id")]


def photo(bot, data):
    return [bot.file(b"thumbnail", width=9, height=9), bot.file(data, width=90, height=90)]


async def test_an_album_spread_over_polls_is_one_turn(enso, bot):
    later = [b"three", b"two"]
    bot.say(photo=photo(bot, b"one"), media_group_id="a", caption="Which is best?")

    def one_more_each_poll(method, params):
        if method == "getUpdates" and len(bot.called(method)) > 1 and later:
            bot.say(photo=photo(bot, later.pop()), media_group_id="a")

    bot.before = one_more_each_poll
    bot.fail("download", 502)
    async with enso.running():
        await eventually(lambda: bot.replies() and not bot.pending)
    (call,) = enso.calls()
    uploads = enso.home.workspace("default") / "uploads" / "1"
    names = ("photo.jpg", "photo-2.jpg", "photo-3.jpg")
    assert [(uploads / name).read_bytes() for name in names] == [b"one", b"two", b"three"]
    assert "Which is best?" in call["prompt"] and f"{uploads}/photo-3.jpg" in call["prompt"]


async def test_a_cut_up_paste_is_one_turn_even_if_a_piece_comes_again_after_a_restart(enso, bot):
    pieces = ["a" * 4096, "b" * 3900, "the end"]
    ids = [bot.say(piece, date=1) for piece in pieces]
    bot.say("/help", date=1)
    async with enso.running():
        await eventually(lambda: len(bot.replies()) == 2)
    bot.say(pieces[2], message_id=ids[2], date=1)
    bot.say("c" * 4000, date=1)
    bot.say("much later", date=60)
    async with enso.running():
        await eventually(lambda: len(bot.replies()) == 4)
    whole = f"{pieces[0]}{pieces[1]}\nthe end"
    assert [each["text"] for each in asked(enso)] == [whole, "/help", "c" * 4000, "much later"]


async def test_other_peoples_words_are_context_and_never_commands(enso, bot):
    forwarded = {"type": "hidden_user", "sender_user_name": "A friend"}
    earlier = {"from": {"first_name": "Enso"}, "text": "One. Two."}
    link = {"type": "text_link", "offset": 3, "length": 4, "url": "https://x.org"}
    async with enso.running():
        bot.say("/restart", forward_origin=forwarded)
        bot.say("😀 this one", reply_to_message=earlier, quote={"text": "Two."}, entities=[link])
        await eventually(lambda: bot.replies() == ["ok", "ok"])
    first, second = (call["prompt"] for call in enso.calls())
    assert "    Forwarded from A friend:\n    /restart" in first
    assert "    In reply to Enso:\n    Two." in second and "😀 this (https://x.org) one" in second


async def test_odd_updates_do_not_stop_the_ones_behind_them(enso, bot):
    bot.say("in a group", chat={"id": -5, "type": "supergroup"})
    bot.say(photo=[{}])
    bot.say(new_chat_title="x")
    bot.say("/help@other_bot")
    bot.say("/help@Enso_Bot")
    bot.say("/start")
    bot.say("!help \ud83d")
    async with enso.running():
        await eventually(lambda: not bot.pending)
    assert [each["text"] for each in asked(enso)] == ["/help", "/help", "!help \ufffd"]


async def test_files_that_cannot_be_fetched_are_named_in_the_prompt(enso, bot):
    async with enso.running():
        bot.say(document=bot.file(b"x", file_name="../../big one.zip", file_size=30_000_000))
        await eventually(lambda: bot.replies())
    prompt = enso.calls()[0]["prompt"]
    assert "all of them failed" in prompt and "big_one.zip: It is 30,000,000 bytes" in prompt
    assert bot.called("getFile") == []


async def test_polling_outlasts_any_failure_and_says_what_it_is(enso, bot, caplog):
    bot.webhook = True
    async with enso.running() as env:
        health = lambda: env.part(Transports).health()["telegram"]  # noqa: E731
        await eventually(lambda: "has a webhook" in health().detail)
        bot.say("!help")
        bot.fail("getUpdates", LOSE_ANSWER)
        bot.fail("getUpdates", DROP)
        bot.webhook = False
        await eventually(lambda: bot.replies() and health().receiving)
    assert len(asked(enso)) == 1
    assert not any(TOKEN in r.getMessage() for r in caplog.records if r.name.startswith("enso"))
