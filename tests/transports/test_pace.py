"""However fast people write and however often Enso restarts, a chat is kept to its rate."""

import json
import time

import pytest
import trio
import trio.testing
from hypothesis import given
from hypothesis import strategies as st

from enso.core.place import Place
from enso.transports.base import TryLater
from enso.transports.pace import MAX_OWED, Pace
from enso.transports.remote import CHAT_BURST, CHAT_RATE
from enso.transports.telegram.transport import Telegram

CHAT = Place("telegram", "42")
LONGEST_BURST = CHAT_BURST + MAX_OWED


def longest_burst(times):
    """The smallest burst that a platform must allow for none of these sends to be over its rate."""
    return max(
        (last - first + 1) - (times[last] - times[first]) * CHAT_RATE
        for last in range(len(times))
        for first in range(last + 1)
    )


def started(path):
    """A transport as a new process has it. Booking a send makes no call, so it has no settings."""
    telegram = Telegram(None, None)
    telegram.keep_paces_in(path)
    return telegram


async def test_answers_to_a_flood_of_messages_keep_to_the_rate(autojump_clock):
    pace = Pace(CHAT_RATE, CHAT_BURST)
    sent = []
    for _ in range(200):
        pace.owe()
        await trio.sleep(pace.reserve())
        sent.append(trio.current_time())
        await trio.sleep(0.5)
    assert longest_burst(sent) == pytest.approx(LONGEST_BURST)


async def test_answers_at_a_human_pace_never_wait(autojump_clock):
    pace = Pace(CHAT_RATE, CHAT_BURST)
    for _ in range(100):
        for _ in range(3):  # Three quick lines, each with its answer.
            pace.owe()
            assert pace.reserve() == 0
        pace.owe()  # Then a question whose answer has six parts.
        assert [pace.reserve() for _ in range(6)] == [0] * 6
        await trio.sleep(10)


@given(
    st.lists(st.tuples(st.sampled_from(["answer", "notice", "note", 0.3, 5]), st.integers(1, 30)))
)
def test_no_mix_of_answers_notices_and_notes_goes_over_the_rate(script):
    sent = []

    async def act(pace, step):
        if step == "note":
            try:
                pace.give_way()
            except TryLater:
                return
        elif step in ("answer", "notice"):
            if step == "answer":
                pace.owe()
            await trio.sleep(pace.reserve())
        else:
            await trio.sleep(step)
            return
        sent.append(trio.current_time())

    async def play():
        pace = Pace(CHAT_RATE, CHAT_BURST)
        for step, times in [("answer", 1), *script]:
            for _ in range(times):
                await act(pace, step)

    trio.run(play, clock=trio.testing.MockClock(autojump_threshold=0))
    assert longest_burst(sent) <= LONGEST_BURST + 1e-6


async def test_a_restart_does_not_begin_a_new_burst(autojump_clock, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", trio.current_time)
    sent = []
    for _ in range(30):
        telegram = started(tmp_path / "paces.json")
        for _ in range(CHAT_BURST):
            await trio.sleep(telegram.reserve(CHAT))
            sent.append(trio.current_time())
        await trio.sleep(1)
    assert longest_burst(sent) == pytest.approx(LONGEST_BURST)
    assert started(tmp_path / "paces.json").reserve(Place("telegram", "43")) == 0
    await trio.sleep(LONGEST_BURST)
    rested = started(tmp_path / "paces.json")
    assert [rested.reserve(CHAT) for _ in range(CHAT_BURST)] == [0] * CHAT_BURST


async def test_a_single_reply_writes_no_file(autojump_clock, tmp_path):
    assert started(tmp_path / "paces.json").reserve(CHAT) == 0
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("text", ["", "[]", '{"42": "soon"}', '{"42": NaN}'])
async def test_a_damaged_file_holds_nothing_back(autojump_clock, tmp_path, text):
    (tmp_path / "paces.json").write_text(text)
    assert started(tmp_path / "paces.json").reserve(CHAT) == 0


async def test_a_clock_that_was_set_back_costs_one_second(autojump_clock, tmp_path):
    (tmp_path / "paces.json").write_text(json.dumps({"42": time.time() + 86_400}))
    assert started(tmp_path / "paces.json").reserve(CHAT) == 1
