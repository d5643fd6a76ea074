"""What Slack and Telegram must do alike, driven without the chat package."""

from contextlib import asynccontextmanager

import pytest
import trio

from enso.core.documents import structure
from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.transports.attachments import safe_name
from enso.transports.base import Attachment, Button, Incoming, Menu, TryLater
from enso.transports.content import NOT_TAKEN
from enso.transports.filetypes import true_name
from enso.transports.hub import Transports, unpaired
from enso.transports.pace import Pace
from enso.transports.remote import NOT_ALLOWED
from enso.transports.slack.files import may_fetch
from enso.transports.slack.settings import SlackSettings
from enso.transports.telegram.settings import TelegramSettings
from tests.support.harness import eventually

BUTTONS = [Button("Allow", "yes:1"), Button("Deny", "no:1")]


class Recorder:
    menu = Menu()

    def __init__(self):
        self.messages, self.presses = [], []
        self.full, self.refused = False, 0

    async def accept(self, message):
        if message.text == "poison":
            raise OverflowError
        if self.full:
            self.refused += 1
            raise EnsoError("The disk is full.")
        self.messages.append(message)

    async def press(self, press):
        self.presses.append(press)
        return "Allowed."


@asynccontextmanager
async def receiving(transport):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(transport.receive, inbox := Recorder())
        await eventually(lambda: transport.health.receiving)
        yield inbox
        nursery.cancel_scope.cancel()
    await transport.aclose()


async def test_telegram_buttons_act_for_allowed_users_and_answer_everyone(enso, bot):
    async with enso.offline() as env:
        telegram, place = Transports(env).get("telegram"), Place("telegram", "42")
        async with receiving(telegram) as inbox:
            note = await telegram.post_note(place, "Run rm *?", BUTTONS)
            stranger, owner = bot.press("Allow", user=7), bot.press("Allow")
            await eventually(lambda: len(bot.answers) == 2)
            for _ in range(2):  # The second changes nothing, which is no failure.
                await telegram.edit_note(place, note, "Allowed")
    assert bot.answers == {stranger: NOT_ALLOWED, owner: "Allowed."}
    assert [(p.origin.conversation, p.data) for p in inbox.presses] == [("telegram:42", "yes:1")]
    assert bot.buttons() == {}


async def test_slack_buttons_act_for_allowed_users_and_answer_everyone(enso, slack):
    enso.configure(transports={"slack": {"allowed_users": ["U01"]}})
    place = Place("slack", "C01", slack.say("root", "C01"))
    async with enso.offline() as env:
        transport = Transports(env).get("slack")
        async with receiving(transport) as inbox:
            note = await transport.post_note(place, "Run <!channel>?" + "é" * 3000, BUTTONS)
            slack.press("Deny", user="U02")
            slack.press("Deny")
            await eventually(lambda: len(slack.ephemeral) == 2)
            await transport.edit_note(place, note, "Denied")
    assert {e["user"]: e["text"] for e in slack.ephemeral} == {
        "U02": NOT_ALLOWED,
        "U01": "Allowed.",
    }
    assert [(p.origin.conversation, p.data) for p in inbox.presses] == [(str(place), "no:1")]
    assert slack.buttons() == {} and "<!" not in str(slack.called("chat.postMessage"))


async def test_a_slack_note_to_a_person_is_edited_and_deleted_where_it_was_posted(enso, slack):
    place = Place("slack", "U01")
    async with enso.offline() as env:
        transport = Transports(env).get("slack")
        note = await transport.post_note(place, "Working")
        await transport.edit_note(place, note, "Still working")
        await transport.delete_note(place, note)
        await transport.aclose()
    assert slack.deleted == [note]


async def test_notes_give_way_during_a_pause_and_a_stale_one_is_cleared_after_it(enso, bot):
    async with enso.offline() as env:
        telegram, place = Transports(env).get("telegram"), Place("telegram", "42")
        note, (part,) = await telegram.post_note(place, "Working"), telegram.render("Done")
        bot.fail("sendMessage", 429, after=35)
        for call in (
            telegram.send(place, part),
            telegram.edit_note(place, note, "Still working"),
            telegram.post_note(place, "Allow?", BUTTONS),
        ):
            with pytest.raises(TryLater) as raised:
                await call
            assert 25 < raised.value.after <= 35
        await telegram.delete_note(place, note)
        assert [method for method, _ in bot.calls] == ["sendMessage", "sendMessage"]
        assert telegram.reserve(place) > 25 and telegram.reserve(Place("telegram", "43")) == 0
        await telegram.send(place, part)
        await telegram.aclose()
    assert bot.deleted == [int(note)]


async def test_a_pace_allows_a_burst_then_its_rate_and_never_delays_an_answer(autojump_clock):
    pace = Pace(rate=1, burst=3)
    assert [pace.reserve() for _ in range(5)] == [0, 0, 0, 1, 2]
    pace.owe()
    assert pace.reserve() == 0
    with pytest.raises(TryLater):
        pace.give_way()
    await trio.sleep(4)
    pace.give_way()
    assert pace.reserve() == 0


async def test_nothing_is_acknowledged_until_it_is_stored(enso, bot, slack):
    async with enso.offline() as env:
        for name, server, waiting in (
            ("telegram", bot, lambda: bot.pending),
            ("slack", slack, lambda: slack.sockets.unacknowledged),
        ):
            async with receiving(Transports(env).get(name)) as inbox:
                inbox.full = True
                server.say("keep this")
                await eventually(lambda: inbox.refused)
                slack.sockets.retry()
                await eventually(lambda: inbox.refused > 1)
                assert waiting()
                inbox.full = False
                slack.sockets.retry()
                await eventually(lambda waiting=waiting: not waiting())
            assert {message.text for message in inbox.messages} == {"keep this"}


async def test_a_voice_note_is_marked_on_both(enso, bot, slack, tmp_path):
    async with enso.offline() as env:
        for name, say in (
            ("telegram", lambda: bot.say(voice=bot.file(b"Ogg"))),
            (
                "slack",
                lambda: slack.say("", files=[slack.file("a.m4a", b"Ogg", subtype="slack_audio")]),
            ),
        ):
            transport = Transports(env).get(name)
            async with receiving(transport) as inbox:
                say()
                (message,) = await eventually(lambda: inbox.messages)
                prepared = await transport.prepare(message, tmp_path / name, fresh=True)
            assert [path.read_bytes() for path in prepared.voice] == [b"Ogg"]


async def test_someone_elses_voice_note_is_not_the_senders(enso, bot, slack, tmp_path):
    clip = slack.file("a.m4a", b"Ogg", subtype="slack_audio")
    bot.say(voice=bot.file(b"Ogg"), forward_origin={"sender_user_name": "Guest"})
    async with enso.offline() as env:
        for name in ("telegram", "slack"):
            transport = Transports(env).get(name)
            async with receiving(transport) as inbox:
                if name == "slack":
                    slack.say("", attachments=[{"author_name": "Guest", "files": [clip]}])
                (message,) = await eventually(lambda: inbox.messages)
                prepared = await transport.prepare(message, tmp_path / name, fresh=True)
            assert prepared.voice == []
            assert [path.read_bytes() for path in prepared.quoted_voice] == [b"Ogg"]


async def test_a_message_that_raises_is_answered_and_passed(enso, bot, slack):
    async with enso.offline() as env:
        for name, server, answers in (
            ("telegram", bot, bot.replies),
            ("slack", slack, lambda: [each["text"] for each in slack.ephemeral]),
        ):
            async with receiving(Transports(env).get(name)) as inbox:
                server.say("poison")
                server.say("next")
                assert await eventually(answers) == [NOT_TAKEN]
                await eventually(lambda: inbox.messages)
                await eventually(lambda: not bot.pending and not slack.sockets.unacknowledged)
            assert [message.text for message in inbox.messages] == ["next"]


def test_a_message_stored_by_the_first_release_still_loads():
    origin = {"transport": "telegram", "user_id": "42", "user_name": "Owner", "channel": "42"}
    stored = {
        "origin": origin | {"channel_name": "dm", "thread_ts": ""},
        "bot": "1",
        "message_id": "2",
        "text": "",
        "addressed": True,
        "context": "",
        "attachments": [{"ref": "f", "name": "voice.ogg", "size": 3, "is_voice": True}],
        "more_ids": [],
    }
    assert structure(stored, Incoming, "").attachments == [Attachment("f", "voice.ogg", 3, True)]


async def test_pairing_hears_a_stranger_and_leaves_nothing_to_be_delivered_again(enso, bot, slack):
    for settings, say, waiting in (
        (
            TelegramSettings(**bot.config()["transports"]["telegram"]),
            lambda: bot.say("/start 1234", user=7),
            lambda: bot.pending,
        ),
        (
            SlackSettings(**slack.config()["transports"]["slack"], allowed_users=[]),
            lambda: slack.say("1234", "D02", user="U02"),
            lambda: slack.sockets.unacknowledged,
        ),
    ):
        name = "slack" if isinstance(settings, SlackSettings) else "telegram"
        async with unpaired(name, settings, enso.home) as transport:
            assert (await transport.verify()).name.startswith("enso")
            async with receiving(transport) as inbox:
                say()
                await eventually(lambda: inbox.messages)
        assert inbox.messages[0].text.endswith("1234")
        await eventually(lambda waiting=waiting: not waiting())


@pytest.mark.parametrize(
    "token", ["7654321:" + "w" * 35, "7654321:wrong\ntoken", "xoxb-wröng-token"]
)
async def test_a_bad_token_is_named_but_not_shown(enso, bot, slack, token):
    for settings in (
        TelegramSettings(bot_token=token, api_url=bot.url),
        SlackSettings(bot_token=token, app_token=token, api_url=f"{slack.url}/api"),
    ):
        name = "slack" if isinstance(settings, SlackSettings) else "telegram"
        async with unpaired(name, settings, enso.home) as transport:
            with pytest.raises(EnsoError, match="token") as raised:
                await transport.verify()
        assert token[8:] not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://files.slack.com/files-pri/T1-F1/download/a.png", True),
        ("https://FILES.slack.com:443/files-pri/T1-F1/a.png", True),
        ("https://files.slack.com/files-tmb/T1-F1-abc/download/audio_message_audio.mp4", True),
        ("https://files.slack.com/upload/a", False),
        ("https://files.slack-gov.com/files-pri/a", False),
        ("http://files.slack.com/files-pri/a", False),
        ("https://files.slack.com:8443/files-pri/a", False),
        ("https://files.slack.com/files-pri/%2e%2e/api/a", False),
        ("https://files.slack.com.example/files-pri/a", False),
        ("https://files.slack.com@example/files-pri/a", False),
        ("https://slack.com/api/auth.revoke", False),
        ("https://[", False),
        ("", False),
    ],
)
def test_the_download_rule(url, allowed):
    assert may_fetch(url, "https://slack.com/api") == allowed


def test_govslack_has_a_file_host_of_its_own():
    api = "https://slack-gov.com/api"
    mirror = "https://files-origin.slack-gov.com/files-pri/a"
    assert may_fetch("https://files.slack-gov.com/files-pri/T1-F1/a.png", api)
    assert may_fetch(mirror, api, redirected=True) and not may_fetch(mirror, api)
    assert not may_fetch("https://files.slack.com/files-pri/T1-F1/a.png", api)
    assert not may_fetch("https://slack-gov.com/signin", api, redirected=True)


@pytest.mark.parametrize(
    ("name", "head", "expected"),
    [
        ("shot.PNG", b"\xff\xd8\xff\xe0", "shot.jpg"),
        ("shot.JPEG", b"\xff\xd8\xff\xe0", "shot.JPEG"),
        ("image", b"RIFF\n\0\0\0WEBPVP8 ", "image.webp"),
        ("voice.ogg", b"ID3\x04", "voice.mp3"),
        ("clip.webm", b"\0\0\0\x1cftypisom", "clip.mp4"),
        ("song.m4a", b"\0\0\0\x1cftypisom", "song.m4a"),
        ("photo.jpg", b"\0\0\0\x18ftypheic", "photo.heic"),
        ("logo.ai", b"%PDF-1.5", "logo.ai"),
        ("Makefile", b"all:", "Makefile"),
        ("empty.png", b"", "empty.png"),
    ],
)
def test_a_file_is_named_for_what_it_is(tmp_path, name, head, expected):
    (tmp_path / name).write_bytes(head)
    assert true_name(tmp_path / name) == expected


def test_a_chosen_api_url_lends_its_origin_but_not_its_methods():
    api = "http://127.0.0.1:9/api"
    urls = ("http://127.0.0.1:9/f/a", "http://127.0.0.1:9/api/auth.revoke", "http://127.0.0.1:8/f")
    assert [may_fetch(url, api) for url in urls] == [True, False, False]


def test_a_senders_file_name_is_one_harmless_component():
    names = ("..", "C:\\x\\.env", "-rf", "a\n[b].txt", "报告.pdf", "é" * 300 + ".tar")
    expected = ["file", "env", "rf", "a_b_.txt", "报告.pdf", "é" * 60 + ".tar"]
    assert list(map(safe_name, names)) == expected
