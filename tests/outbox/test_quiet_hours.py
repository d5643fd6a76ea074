"""Quiet hours: background messages make no sound, or wait for the morning."""

from datetime import UTC, datetime, time, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.core.place import Place
from enso.outbox.store import add_background, add_reminder, add_reply
from enso.schedules.quiet import QuietHours, quiet_problems
from tests.support.chat_server import LOSE_ANSWER
from tests.support.harness import eventually
from tests.support.slack_api import DM
from tests.support.wall_clock import WallClock

NIGHT = {"quiet_hours": "22:00-07:00", "timezone": "Europe/Berlin"}
MINUTES = st.integers(0, 24 * 60 - 1)


@pytest.mark.parametrize("text", ["22:00-07:00", " 22:00 \u2013 7:00 ", "22.00 TO 07.00"])
def test_ways_to_write_them(text):
    assert QuietHours.parse(text) == QuietHours(time(22), time(7))


@pytest.mark.parametrize("text", ["22-7", "10pm-7am", "25:00-07:00", "24:01-07:00", "0:00-24:00"])
def test_what_is_not_a_span_names_the_key(text):
    (problem,) = quiet_problems(text)
    assert problem.startswith(f"quiet_hours: {text!r}")


@given(MINUTES, st.integers(1, 24 * 60 - 1), MINUTES)
def test_they_last_from_their_start_to_just_before_their_end(start, length, later):
    first = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(minutes=start)
    quiet = QuietHours.parse(f"{first:%H:%M}-{first + timedelta(minutes=length):%H:%M}")
    assert quiet.includes(first + timedelta(minutes=later), UTC) == (later < length)


async def test_on_telegram_only_background_messages_lose_their_sound(enso, bot, tmp_path):
    enso.configure(**NIGHT)
    (file := tmp_path / "report.pdf").write_text("%PDF")
    owner = Place("telegram", "42")
    async with WallClock("2027-01-05T21:00Z").running(enso) as env:
        await enso.call("outbox.send", text="news", to=str(owner))
        await enso.call("outbox.attach", file=str(file), to=str(owner))
        await enso.call("outbox.send", {"ENSO_TURN_ID": "1"}, text="asked for", to=str(owner))
        await env.db.write(add_reminder, owner, "reminder", "test")
        await env.db.write(add_reply, owner, "reply", None)
        await eventually(lambda: len(bot.sent) == 4)
    assert bot.replies() == ["asked for", "reminder", "reply"]
    assert bot.uploads[0]["disable_notification"] == "true"


async def test_on_slack_they_wait_in_order_through_a_restart_and_hold_up_nothing(enso, slack):
    enso.configure(**NIGHT)
    dm = Place("slack", DM)
    clock = WallClock("2027-01-05T21:00Z")
    async with clock.running(enso) as env:
        sent = await enso.call("outbox.send", text="first", to=str(dm))
        await env.db.write(add_background, dm, "second", "test")
        await env.db.write(add_reminder, dm, "reminder", "test")
        await env.db.write(add_reply, dm, "reply", None)
        await eventually(lambda: len(slack.replies()) == 2)
    assert sent["state"] == "queued" and "quiet hours until 07:00" in sent["waiting"]
    clock.set("2027-01-06T05:59Z")
    async with clock.running(enso) as env:
        await env.db.write(add_background, dm, "third", "test")
        await eventually(lambda: len(enso.sql("SELECT 1 FROM _enso_outbox WHERE held")) == 3)
        clock.set("2027-01-06T06:00Z")
        await env.db.write(add_background, dm, "fourth", "test")
        await eventually(lambda: len(slack.replies()) == 6)
    assert slack.replies() == ["reminder", "reply", "first", "second", "third", "fourth"]


async def test_a_message_in_doubt_at_nightfall_is_not_doubled_when_they_are_lifted(enso, slack):
    slack.fail("chat.postMessage", LOSE_ANSWER)
    async with enso.offline():
        await enso.call("outbox.send", text="once", to=f"slack:{DM}")
    enso.configure(**NIGHT)
    clock = WallClock("2099-01-05T21:00Z")
    async with clock.running(enso) as env:
        await env.db.write(add_reply, Place("slack", DM), "reply", None)
        await eventually(lambda: "reply" in slack.replies())
        enso.configure(quiet_hours=None)
        clock.set("2099-01-05T21:01Z")
        await eventually(lambda: not enso.sql("SELECT 1 FROM _enso_outbox WHERE state = 'queued'"))
    assert slack.replies() == ["once", "reply"]
