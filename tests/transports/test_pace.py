"""However fast people write and however often Enso restarts, a chat is kept to its rate."""

import pytest
import trio
import trio.testing
from hypothesis import given
from hypothesis import strategies as st

from enso.core.place import Place
from enso.transports.base import TryLater
from enso.transports.pace import MAX_OWED, Pace
from enso.transports.remote import CHAT_BURST, CHAT_RATE

CHAT = Place("telegram", "42")
LONGEST_BURST = CHAT_BURST + MAX_OWED


def longest_burst(times):
    """The smallest burst that a platform must allow for none of these sends to be over its rate."""
    return max(
        (last - first + 1) - (times[last] - times[first]) * CHAT_RATE
        for last in range(len(times))
        for first in range(last + 1)
    )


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
