"""What Telegram brings besides plain text."""

import json

import pytest

from enso.transports.telegram import poller
from tests.support.bot_api import TOKEN
from tests.support.chat_server import DROP, LOSE_ANSWER
from tests.support.harness import eventually

FRIEND = {"type": "hidden_user", "sender_user_name": "A friend"}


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
    earlier = {"from": {"first_name": "Enso"}, "text": "One. Two."}
    link = {"type": "text_link", "offset": 3, "length": 4, "url": "https://x.org"}
    async with enso.running():
        bot.say("/restart", forward_origin=FRIEND, date=1)
        bot.say("😀 this one", reply_to_message=earlier, quote={"text": "Two."}, entities=[link])
        await eventually(lambda: bot.replies() == ["ok", "ok"])
    first, second = (call["prompt"] for call in enso.calls())
    assert "    Forwarded from A friend:\n        /restart" in first
    assert (
        "    In reply to Enso:\n        Two." in second and "😀 this (https://x.org) one" in second
    )


async def test_a_comment_and_its_forwards_are_one_turn(enso, bot):
    paste = {"blocks": [{"type": "paragraph", "text": "Bring the kayak"}]}
    bot.say("What do I pack?", date=1)
    bot.say(rich_message=paste, forward_origin=FRIEND, date=1)
    bot.say(photo=photo(bot, b"map"), caption="The lake", forward_origin=FRIEND, date=1)
    async with enso.running():
        await eventually(lambda: bot.replies() and not bot.pending)
    (message,) = asked(enso)
    assert message["text"] == "What do I pack?"
    assert message["context"] == (
        "Forwarded from A friend:\n    Bring the kayak\n"
        "Forwarded from A friend:\n    The lake\n    (File: photo.jpg)"
    )
    assert "The attachment photo.jpg is from A friend." in enso.calls()[0]["prompt"]


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ([(">a", 1), (">b", 1), ("see these", 2)], ["see these"]),
        ([("one", 1), (">a", 1), ("two", 2), (">b", 2)], ["one", "two"]),
        ([("one", 1), ("two", 1), (">a", 1)], ["one", "two"]),
        ([("one", 1), (">a", 60)], ["one", "(I forwarded the message shown in the context.)"]),
        (
            [("/model opus", 1), (">a", 1), (">b", 1), ("/help", 1)],
            ["/model opus", "(I forwarded the messages shown in the context.)", "/help"],
        ),
    ],
)
async def test_which_text_is_the_comment_on_a_forward(enso, bot, sent, expected):
    for text, date in sent:
        forward = {"forward_origin": FRIEND} if text.startswith(">") else {}
        bot.say(text, date=date, **forward)
    async with enso.running():
        await eventually(lambda: not bot.pending)
    assert [each["text"] for each in asked(enso)] == expected


async def test_forwards_are_kept_when_their_stored_comment_comes_again(enso, bot):
    comment = bot.say("What do I pack?", date=1)
    async with enso.running():
        await eventually(lambda: bot.replies())
    for _ in range(2):
        bot.say("What do I pack?", message_id=comment, date=1)
        bot.say("Bring the kayak", message_id=900, forward_origin=FRIEND, date=1)
        async with enso.running():
            await eventually(lambda: not bot.pending)
    assert ["kayak" in each.get("context", "") for each in asked(enso)] == [False, True]


async def test_an_answered_photo_is_fetched_but_never_in_the_way_of_a_command(enso, bot):
    earlier = {"from": {"first_name": "Enso"}, "photo": photo(bot, b"\x89PNG\r\n")}
    async with enso.running():
        bot.say("/help", reply_to_message=earlier)
        bot.say("What is this?", reply_to_message=earlier)
        await eventually(lambda: len(bot.replies()) == 2)
    (call,) = enso.calls()
    assert "The attachment photo.png is from Enso." in call["prompt"]


async def test_odd_updates_do_not_stop_the_ones_behind_them(enso, bot):
    for chat in ({"id": -5, "type": "supergroup"}, {"id": [], "type": "private"}):
        bot.deliver(message={"message_id": 800, "from": {"id": 42}, "chat": chat, "text": "Hi"})
    bot.deliver(message=None)
    bot.deliver(callback_query=7)
    bot.say(photo=[{}], caption="Look")
    bot.say(7, date="now")
    bot.say(new_chat_title="x")
    bot.say("/help@other_bot")
    bot.say("/help@Enso_Bot")
    bot.say("/start")
    bot.say("!help \ud83d")
    async with enso.running():
        await eventually(lambda: not bot.pending)
    assert [each["text"] for each in asked(enso)] == [
        "(Enso could not read this part: photo)\nLook",
        "(Enso could not read this part: text)",
        "/help",
        "/start",
        "!help \ufffd",
    ]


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
        health = lambda: env.parts.transports.health()["telegram"]  # noqa: E731
        await eventually(lambda: "has a webhook" in health().detail)
        bot.say("!help")
        bot.fail("getUpdates", LOSE_ANSWER)
        bot.fail("getUpdates", DROP)
        bot.webhook = False
        await eventually(lambda: bot.replies() and health().receiving)
    assert len(asked(enso)) == 1
    assert not any(TOKEN in r.getMessage() for r in caplog.records if r.name.startswith("enso"))
