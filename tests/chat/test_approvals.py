"""Approvals and the Stop button, on both chat platforms and in the terminal."""

import os
import pty
import select
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.authority.questions import visible
from enso.outbox.parts import NOTE_SIZE, note_pieces
from tests.support import slack_api
from tests.support.bot_api import BotApi
from tests.support.harness import PATIENCE, eventually, is_running

NOT_YOURS = "Only the person who started this turn can use its buttons."


class Telegram(BotApi):
    def settings(self):
        config = self.config()
        config["transports"]["telegram"]["allowed_users"] = [42, 43]
        return config

    def notes(self):
        return [message["text"] for message in list(self.showing.values())]

    async def stranger_presses(self, label):
        id = self.press(label, user=43)
        return await eventually(lambda: self.answers.get(id))


class Slack(slack_api.SlackApi):
    def settings(self):
        config = self.config()
        config["transports"]["slack"]["allowed_users"] = [slack_api.OWNER, slack_api.GUEST]
        return config

    def notes(self):
        blocks = [b for m in list(self.messages[slack_api.DM]) for b in m.get("blocks", ())]
        sections = [block for block in blocks if block["type"] == "section"]
        assert all(section.get("expand") for section in sections)  # Or Slack folds a long one.
        return [section["text"]["text"] for section in sections]

    async def stranger_presses(self, label):
        known = len(self._told(slack_api.GUEST))
        self.press(label, user=slack_api.GUEST)
        return await eventually(lambda: self._told(slack_api.GUEST)[known:])

    def _told(self, user):
        return [note["text"] for note in list(self.ephemeral) if note["user"] == user]


@pytest.fixture(params=[Telegram, Slack])
def chat(enso, request):
    with request.param() as api:
        enso.configure(**api.settings())
        yield api


on_telegram = pytest.mark.parametrize("chat", [Telegram], indirect=True)


async def asked(chat, command):
    await eventually(lambda: "Allow" not in chat.buttons())
    chat.say(f"ASK: {command}")
    await eventually(lambda: "Allow" in chat.buttons())


def made(enso):
    return sorted(path.name for path in enso.home.workspace("default").glob("made-*"))


async def test_only_the_sender_can_allow_deny_or_stop(enso, chat):
    async with enso.running() as env:
        await eventually(lambda: getattr(chat, "sockets", None) is None or connected(env))
        await asked(chat, "touch made-1; echo '*done*'")
        assert (
            "Run this command?\n\ntouch made-1; echo '*done*'\n\n"
            "Always, for the workspace default: run touch made-1, and run echo '*done*'."
        ) in chat.notes()
        assert NOT_YOURS in str(await chat.stranger_presses("Allow"))
        assert made(enso) == []
        chat.press("Allow")
        await eventually(lambda: made(enso))

        await asked(chat, "touch made-2")
        chat.press("Deny")
        await eventually(lambda: "denied" in chat.replies())

        await eventually(lambda: not chat.buttons())
        await asked(chat, "touch made-3")
        await eventually(lambda: "Stop" in chat.buttons())
        assert NOT_YOURS in str(await chat.stranger_presses("Stop"))
        chat.press("Stop")
        await eventually(lambda: "Stopped." in chat.replies() and not chat.buttons())
    assert made(enso) == ["made-1"]
    assert [note for note in chat.notes() if note.startswith("Run this")] == [
        "Run this command? touch made-1; echo '*done*' · Allowed.",
        "Run this command? touch made-2 · Denied.",
        "Run this command? touch made-3 · Not run: the agent no longer waits for it.",
    ]
    assert not any(is_running(call["pid"]) for call in enso.calls())


def connected(env):
    return env.parts.transports.health()["slack"].receiving


@on_telegram
async def test_a_restart_and_silence_both_deny(enso, chat):
    async with enso.running():
        await asked(chat, "touch made-1")
        button = chat.buttons()["Allow"]
    enso.configure(agent={"approval_timeout": 2})
    async with enso.running():
        late = chat.press_data(*button)
        assert "no longer active" in str(await eventually(lambda: chat.answers.get(late)))
        chat.say("ASK: touch made-2")
        await eventually(lambda: "denied" in chat.replies() and not chat.buttons())
    assert made(enso) == []
    verdicts = [note.partition(" · ")[2] for note in chat.notes() if note.startswith("Run this")]
    assert verdicts == ["Not run: the agent no longer waits for it.", "Not run: no answer in 2s."]


@on_telegram
async def test_a_long_call_is_shown_whole_and_an_enormous_one_is_denied(enso, chat):
    async with enso.running():
        await asked(chat, f"echo {'z' * 4500} | wc -c")
        assert "".join(chat.notes()).count("z") == 4500
        chat.press("Allow")
        await eventually(lambda: "4501" in chat.replies())
        await eventually(lambda: "".join(chat.notes()).count("z") < 100)
        chat.say(f"ASK: touch made-1 # {'z' * 25_000}")
        await eventually(lambda: "denied" in chat.replies())
    assert any("too many to show" in note for note in chat.notes())


@pytest.mark.parametrize("live_seconds", [0, 300])
async def test_with_nobody_at_the_terminal_a_call_is_denied_at_once(enso, live_seconds):
    enso.configure(agent={"live_seconds": live_seconds})
    async with enso.running():
        assert await enso.ask("ASK: touch made-1") == "denied"


def test_a_terminal_asks_and_takes_a_typed_answer(enso):
    enso.serve()
    for argv, typed in (
        (["chat"], b"ASK: echo $((6*7))nd\n"),
        (["chat", "ASK: echo $((6*7))nd"], b""),
    ):
        ours, theirs = pty.openpty()
        ends = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        with subprocess.Popen([*enso.command, *argv], env=enso.environ, **ends) as process:
            try:
                os.write(ours, typed)
                assert b"this command?\r\n\r\necho $((6*7))nd" in read_until(ours, b"Allow? [y/")
                os.write(ours, b"y\n")
                read_until(ours, b"42nd")
            finally:
                process.kill()
                os.close(ours)
                os.close(theirs)


def read_until(terminal, wanted):
    seen = b""
    while wanted not in seen:
        assert select.select([terminal], [], [], PATIENCE)[0], seen
        seen += os.read(terminal, 4096)
    return seen


@given(st.text("a&😀\n", max_size=12), st.integers(0, 1500))
def test_pieces_keep_every_character_and_each_fits(unit, times):
    parts = list(note_pieces(unit * times))
    assert "".join(parts) == unit * times
    assert all(len(p.replace("&", "&amp;").encode("utf-16-le")) <= 2 * NOTE_SIZE for p in parts)


def test_characters_that_could_hide_part_of_a_call_are_spelled_out():
    assert visible("é\t\x1b[2K\r\u202e\n") == "é\t\\x1b[2K\\r\\u202e\n"
