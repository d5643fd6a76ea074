"""What a person sees while waiting, and the pictures that come with a reply."""

import itertools

import pytest
import trio

from enso.chat import pictures
from enso.chat.status import WRITING_EDIT_EVERY, StatusMessage
from enso.core.place import Place
from enso.core.redact import keep_secret
from enso.providers.model import Writing
from enso.transports.terminal import Terminal
from tests.chat import test_approvals
from tests.support.harness import eventually

chat = test_approvals.chat
connected = test_approvals.connected
PNG = b"\x89PNG\r\n\x1a\n" + bytes(40)


async def statuses_while_writing(pieces, seconds_apart):
    """Each text of the status message, with the time at which it was shown."""
    shown = []

    async def listener(event):
        if event["text"]:
            shown.append((trio.current_time(), event["text"]))

    terminal = Terminal()
    status = StatusMessage(terminal, Place("terminal", "default"), "agent", [], lambda: False)
    with terminal.listening("default", listener):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(status.show)
            for piece in pieces:
                status.on_event(Writing(piece))
                await trio.sleep(seconds_apart)
            status.end()
    return shown


async def test_the_newest_words_show_at_a_steady_rate(autojump_clock):
    shown = await statuses_while_writing([f"word{n} " for n in range(1000)], 0.01)
    assert "word98 word99" in shown[0][1]
    assert "word840 " in shown[-2][1] + shown[-1][1]
    assert all(len(text) < 600 for _, text in shown)
    gaps = [later - earlier for (earlier, _), (later, _) in itertools.pairwise(shown)]
    assert gaps == pytest.approx([WRITING_EDIT_EVERY] * len(gaps))


async def test_half_a_secret_is_not_shown_while_the_rest_is_being_written(autojump_clock):
    keep_secret("sk-half-and-half")
    shown = await statuses_while_writing(["The key is sk-half", "-and-half now. ", "你好"], 2)
    assert not any("half" in text for _, text in shown)
    assert "The key is [redacted] now. 你好" in shown[-1][1]


async def test_a_message_that_must_wait_is_acknowledged_until_it_begins(enso, chat):
    def notes():
        return [note for note in chat.notes() if note.startswith("Queued")]

    release = enso.user_home / "release"
    async with enso.running() as env:
        await eventually(lambda: getattr(chat, "sockets", None) is None or connected(env))
        chat.say(f"RUN: until [ -e {release} ]; do sleep 0.05; done; echo first")
        await eventually(enso.calls)
        chat.say("SAY: second")
        await eventually(lambda: notes() == ["Queued behind 1 message."])
        release.touch()
        await eventually(lambda: chat.replies() == ["first", "second"])
        await eventually(lambda: not notes())


@test_approvals.on_telegram
async def test_a_picture_follows_the_words_of_its_reply(enso, chat):
    (enso.home.workspace("default") / "chart.png").write_bytes(PNG)
    async with enso.running():
        chat.say(r"SAY: Sales rose.\n\n![By month](chart.png)")
        (sent,) = await eventually(lambda: chat.called("sendPhoto"))
        await eventually(lambda: not list(enso.home.runtime.glob("outbox/*")))
    assert (sent["photo"], sent["caption"]) == (("chart.png", PNG), "By month")
    assert chat.called("sendMessage")[-1]["text"] == "Sales rose."


@pytest.mark.parametrize(
    ("text", "left", "sent"),
    [
        ("![a](my%20chart.png)", "", 1),
        ("![a](<my chart.png>)\r\nThen ![b](<./my chart.png>).", "Then ![b](<./my chart.png>).", 1),
        ("```\n![a](my%20chart.png)\n```", None, 0),
        ("Write `![a](my%20chart.png)`.", None, 0),
        ("![a](../outside.png)", None, 0),
        ("![a](link.png)", None, 0),
        ("![a](.hidden.png)", None, 0),
        ("![a](words.png)", None, 0),
        ("![a](large.png)", None, 0),
        ("![a](missing.png) ![b](%00) ![c]()", None, 0),
        (f"![a]({'x' * 5000}.png)", None, 0),
    ],
    ids=itertools.count(),
)
async def test_only_a_real_picture_in_the_runs_own_folders_is_sent(enso, text, left, sent):
    folder = enso.home.workspace("default")
    for name in ("my chart.png", "../outside.png", ".hidden.png"):
        (folder / name).write_bytes(PNG)
    (folder / "link.png").symlink_to("../outside.png")
    (folder / "words.png").write_text("Not a picture")
    (folder / "large.png").write_bytes(PNG * 10)
    reply = await pictures.illustrated(text, [folder], 100, enso.home)
    assert reply.text == (text if left is None else left)
    assert [each.copy.read_bytes() for each in reply.pictures] == [PNG] * sent
