"""A long chat that has rested begins a new session."""

import json

import pytest

from tests.chat.test_background import LEAVE_RUNNING, exposed

READ = "RUN: echo twelve kilobytes"
HOUR = 3_600_000


def reading(tokens):
    """The line by which Claude Code says how much a request sent."""
    message = {"content": [], "usage": {"input_tokens": tokens}}
    return "EMIT: " + json.dumps({"type": "assistant", "message": message})


def rest(enso, hours=5):
    enso.sql("UPDATE _enso_known_sessions SET updated_at = updated_at - ?", hours * HOUR)


def sessions(enso):
    """Each call's session, numbered from 0."""
    ids = [call["session"] for call in enso.calls()]
    return [list(dict.fromkeys(ids)).index(id) for id in ids]


async def test_it_begins_with_the_profile_and_the_last_exchanges(enso):
    async with enso.running():
        note = {"id": "diet", "topic": "Diet", "summary": "Allergic to peanuts.", "pinned": True}
        await enso.ask(f"{READ}\nSAY: the first answer")
        await enso.call("memory.notes.save", source_messages=[1], **note)
        await enso.ask(READ)
        rest(enso, hours=3)
        await enso.ask("SAY: too soon")
        rest(enso)
        await enso.ask("FAIL: the model is down")
        await enso.ask("Good morning")
        await enso.ask("Thanks")
        rest(enso)
        await enso.ask("Good evening")
    assert sessions(enso) == [0, 0, 0, 1, 2, 2, 2]
    morning, thanks = (call["prompt"] for call in enso.calls()[4:6])
    assert "Allergic to peanuts." in morning and "Agent:\n    the first answer" in morning
    assert "peanuts" not in thanks and "the first answer" not in thanks


async def test_the_clis_readings_count_less_what_every_request_sends(enso):
    async with enso.running():
        await enso.ask("\n".join([reading(50_000), READ, f"{READ} more", reading(50_300)]))
        rest(enso)
        await enso.ask(reading(56_000))
        rest(enso)
        await enso.ask("hello")
    assert sessions(enso) == [0, 0, 1]


@pytest.mark.parametrize("why", ["never", "command", "question"])
async def test_it_stays(enso, why):
    if why == "never":
        enso.configure(agent={"fresh_after": None})
    async with enso.running():
        await enso.ask("\n".join([READ, f"{READ} more", LEAVE_RUNNING if why == "command" else ""]))
        if why == "question":
            verdict = "Closed: no answer in 5m."
            enso.sql("UPDATE _enso_outbox SET kind = 'question', verdict = ?", verdict)
        rest(enso)
        await enso.ask("hello")
    assert sessions(enso) == [0, 0]


async def test_exchanges_from_after_mail_was_read_bring_their_limits(enso):
    async with enso.running():
        await enso.ask(f"{READ}\n{READ} more")
        enso.sql("INSERT INTO _enso_exposed VALUES ('turn:1', 0)")
        rest(enso)
        await enso.ask("hello")
        await enso.ask("/clear")
        await enso.ask("hello")
    assert sessions(enso) == [0, 1, 2]
    assert [exposed(enso, call) for call in enso.calls()] == [True, True, False]
