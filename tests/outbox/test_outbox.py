"""Sending outside a reply, and delivery through refusals, outages and restarts."""

import threading

import pytest

from enso.core.errors import EnsoError
from enso.core.place import Origin, Place
from enso.outbox.store import add_background
from tests.support.bot_api import BotApi
from tests.support.chat_server import DROP, LOSE_ANSWER
from tests.support.harness import eventually
from tests.support.slack_api import GENERAL

OWNER = Place("telegram", "42")
THREE_PARTS = "\n\n".join(letter * 3000 for letter in "abc")


async def notify(env, place, text, source):
    await env.db.write(add_background, place, text, source)


async def test_the_place_is_to_then_the_beats_then_the_origin_then_notify(enso, bot):
    enso.configure(transports={"telegram": {"notify": 4}})
    turn = Origin("telegram", "3", "", "3", "dm").variables()
    beat, job = (turn | {f"ENSO_{kind}_NOTIFY": "telegram:2"} for kind in ("BEAT", "JOB"))
    async with enso.offline():
        await enso.call("outbox.send", beat, text="x", to="Telegram:1")
        for caller in (beat, job, turn, {}):
            assert (await enso.call("outbox.send", caller, text="x"))["state"] == "delivered"
    assert [sent["chat_id"] for sent in bot.sent] == [1, 2, 2, 3, 4]


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"text": " "}, "empty"),
        ({"text": "x" * 1_048_577}, "1,048,577 bytes"),
        ({"text": "x", "to": "slack:C01"}, "Slack is not configured"),
        ({"text": "x", "to": "telegram:owner"}, "not a destination"),
        ({"text": "x", "to": "terminal:nowhere"}, "no workspace"),
    ],
)
async def test_what_cannot_be_sent_is_refused_and_not_queued(enso, bot, request_, words):
    async with enso.offline():
        with pytest.raises(EnsoError, match=words):
            await enso.call("outbox.send", **request_)
        assert await enso.call("outbox.list") == []


async def test_a_key_sends_once_for_each_sender(enso, bot):
    async with enso.offline():
        sends = [
            await enso.call(
                "outbox.send", {"ENSO_JOB": job}, text=job, to=str(OWNER), action_key="k"
            )
            for job in "aab"
        ]
    assert [sent["repeated"] for sent in sends] == [False, True, False]
    assert bot.replies() == ["a", "b"]


async def test_what_a_command_cannot_send_waits_with_its_file_for_the_service(enso, bot, tmp_path):
    (file := tmp_path / "chart.png").write_bytes(b"not really a picture")
    bot.fail("sendPhoto", 502)
    async with enso.offline():
        sent = await enso.call("outbox.attach", file=str(file), caption="**Q3**", to=str(OWNER))
    assert sent["state"] == "queued" and "HTTP 502" in sent["waiting"]
    file.unlink()
    async with enso.running():
        await eventually(lambda: bot.uploads)
    (upload,) = bot.uploads
    assert (upload["file"], upload["caption"]) == (("chart.png", b"not really a picture"), "Q3")
    assert not list(enso.home.runtime.glob("outbox/*"))


async def test_the_next_turn_is_shown_others_sends_once_and_never_its_own(enso, slack, tmp_path):
    (file := tmp_path / "report.pdf").write_text("%PDF")
    async with enso.running():
        await enso.call("outbox.attach", file=str(file), caption="Nightly", to="slack:dm:U01")
        await eventually(lambda: slack.sockets.open)
        slack.say("RUN: enso message send 'from the turn' >/dev/null; echo one")
        slack.say("SAY: two")
        await eventually(lambda: "two" in slack.replies())
    assert slack.replies() == ["Nightly", "from the turn", "one", "two"]
    first, second = (call["prompt"] for call in enso.calls())
    assert "[Background messages]" in first and "(File: report.pdf) Nightly" in first
    assert "[Background messages]" not in second


async def test_failures_keep_the_order_and_resume_at_the_part_that_failed(enso, bot):
    for fault in (None, 429, None, 500, DROP):
        bot.fail("sendMessage", fault, after=0.1)
    async with enso.running() as env:
        await notify(env, OWNER, THREE_PARTS, "test")
        await notify(env, OWNER, "d", "test")
        await eventually(lambda: "d" in bot.replies())
    assert [text[0] for text in bot.replies()] == list("abcd")


async def test_a_paused_chat_and_a_hung_one_hold_up_no_other(enso, bot):
    release = threading.Event()
    bot.before = lambda method, params: params.get("chat_id") == 2 and release.wait()
    bot.fail("sendMessage", 429, after=35)
    async with enso.running() as env:
        paused = await enso.call("outbox.send", text="paused", to="telegram:1")
        await notify(env, Place("telegram", "2"), "hung", "test")
        await enso.call("outbox.send", text="free", to="telegram:3")
        assert [sent["text"] for sent in bot.sent] == ["free"]
        release.set()
    assert "retry after 35" in paused["waiting"]
    assert [call["text"] for call in bot.called("sendMessage")].count("paused") == 1


async def test_a_refused_message_is_parked_in_sight_and_can_be_retried_or_dropped(enso, slack):
    slack.outside.add(GENERAL)
    async with enso.running():
        for text in ("one", "two"):
            with pytest.raises(EnsoError, match="parked.*Invite the bot"):
                await enso.call("outbox.send", text=text, to="slack:C01")
        slack.outside.clear()
        await enso.call("outbox.send", text="three", to="slack:C01")
        assert (await enso.call("service.status"))["outbox"] == {"queued": 0, "parked": 2}
        listed = await enso.call("outbox.list", limit=1)
        assert [row["state"] for row in listed] == ["delivered", "parked", "parked"]
        await enso.call("outbox.retry", id=1)
        await enso.call("outbox.drop", id=2)
        assert (await enso.call("service.status"))["outbox"] == {"queued": 0, "parked": 0}
    assert slack.replies(GENERAL) == ["three", "one"]


async def test_slack_is_asked_about_a_lost_answer_even_after_a_restart(enso, slack):
    thread = slack.say("root", "C02")
    slack.fail("chat.postMessage", LOSE_ANSWER)
    async with enso.offline():
        await enso.call("outbox.send", text=THREE_PARTS, to=f"slack:C02:{thread}")
    slack.fail("chat.postMessage", LOSE_ANSWER)
    slack.fail("chat.postMessage", DROP)
    async with enso.running():
        await eventually(lambda: enso.sql("SELECT 1 FROM _enso_outbox WHERE state = 'delivered'"))
    assert [text[0] for text in slack.replies("C02", thread)] == list("abc")


async def test_a_file_sent_twice_is_shared_twice_whichever_answer_is_lost(enso, slack, tmp_path):
    (file := tmp_path / "a.txt").write_text("same")
    for fault in (LOSE_ANSWER, DROP):
        slack.fail("files.completeUploadExternal", fault)
    async with enso.running():
        for _ in range(2):
            await enso.call("outbox.attach", file=str(file), to="slack:C01")
        await eventually(lambda: not enso.sql("SELECT 1 FROM _enso_outbox WHERE state = 'queued'"))
    assert len(slack.posts(GENERAL)) == 2


async def test_refused_formatting_falls_back_to_text(enso, slack, bot):
    slack.refuses_markdown = True

    def refuse_entities(**message):
        return BotApi.sendMessage(
            bot, **message | ({"entities": [{}] * 101} if "entities" in message else {})
        )

    bot.sendMessage = refuse_entities
    async with enso.offline():
        await enso.call("outbox.send", text="```python\n1 < 2\n```", to="slack:C01")
        await enso.call("outbox.send", text="[it](https://x.org)", to=str(OWNER))
    assert "markdown" in slack.called("chat.postMessage")[0]["blocks"]
    assert slack.replies(GENERAL) == ["```\n1 &lt; 2\n```"]
    assert bot.replies() == ["it (https://x.org)"]


async def test_a_run_of_messages_stays_within_the_chats_rate(enso):
    with BotApi(burst=6) as bot:
        enso.configure(**bot.config())
        async with enso.running() as env:
            for n in range(8):
                await notify(env, OWNER, str(n), "test")
            await eventually(lambda: len(bot.replies()) == 8)
    assert bot.throttled == 0


def test_the_command_line(enso, bot):
    sent = enso.cli("message", "send", "-", "--to", OWNER, input="\ufeffline one\r\nline two\r\n")
    assert sent.stdout == "Message 1 was delivered to telegram:42.\n"
    assert bot.replies() == ["line one\nline two"]
    assert "line one line two" in enso.cli("message", "list").stdout


async def test_a_beats_key_is_one_of_its_actions(enso, bot):
    definition = {"title": "t", "instructions": "i", "completion": "c", "allowed_actions": "send"}
    async with enso.offline():
        beat = await enso.call("beats.create", **definition, at="2099-01-01T00:00:00Z")
        caller = {"ENSO_BEAT": beat["ref"], "ENSO_BEAT_NOTIFY": str(OWNER)}
        await enso.call("outbox.send", caller, text="once", action_key="k")
        with pytest.raises(EnsoError, match="succeeded"):
            await enso.call("outbox.send", caller, text="twice", action_key="k")
    assert bot.replies() == ["once"]
