"""Rules, zones, snoozes and changes of time."""

import pytest

from enso.beats import zones
from enso.core.errors import EnsoError
from tests.support.harness import eventually
from tests.support.wall_clock import WallClock

WEDNESDAY = "2027-03-17T08:00Z"


@pytest.fixture
def clock():
    return WallClock(WEDNESDAY)


async def test_a_reminder_follows_the_home_unless_it_has_a_zone(enso, beats, clock):
    enso.configure(timezone="Asia/Tokyo")
    async with clock.running(enso):
        await enso.call("beats.remind", text="Pills", schedule="0 21 * * *")
        await enso.call(
            "beats.remind", text="Call", at="9pm", repeat="daily", timezone="Asia/Tokyo"
        )
        await enso.call("beats.remind", text="Walk", at="9pm", repeat="daily")
    enso.configure(timezone="Europe/Berlin")
    clock.set("2027-03-17T13:05+01:00")
    async with clock.running(enso):
        assert await eventually(beats.said) == ["Call"]
        listed = await enso.call("beats.list")
        clock.set("2027-03-17T21:00+01:00")
        await eventually(lambda: len(beats.said()) == 3)
    assert sorted(beats.said()) == ["Call", "Pills", "Walk"]
    assert [(each["schedule_words"], each["upcoming"][0]) for each in listed] == [
        ("every day at 21:00", "2027-03-17T21:00:00+01:00"),
        ("every day at 21:00 (Asia/Tokyo)", "2027-03-18T13:00:00+01:00"),
        ("every day at 21:00", "2027-03-17T21:00:00+01:00"),
    ]


async def test_of_a_release_s_beats_those_in_the_home_s_zone_follow_it(enso):
    enso.configure(timezone="Europe/Berlin")
    async with enso.offline() as env:
        for zone in ("Europe/Berlin", "America/New_York"):
            await enso.call("beats.remind", text="x", schedule="@daily", timezone=zone)
        enso.sql("UPDATE _enso_beats SET home_zone = NULL, schedule = '0 7 * * 5/2'")
        await env.db.write(zones.follow_home, env.config.zone)
        reworded = await enso.call("beats.update", ref="HB-001", changes={"text": "y"})
    assert enso.sql("SELECT timezone FROM _enso_beats") == [(None,), ("America/New_York",)]
    assert "does not mean every 2 weeks" in reworded["warnings"][-1]


@pytest.mark.parametrize(
    ("timing", "changes", "words"),
    [
        ({"schedule": "0 9 * * 1-5"}, {"at": "8:15pm"}, "every weekday at 20:15"),
        ({"at": "Fri 7am", "repeat": "fortnightly"}, {"at": "6pm"}, "every other Friday at 18:00"),
        ({"at": "Fri 7am", "repeat": "weekly"}, {"at": "Monday 8am"}, "every Monday at 8:00"),
        ({"repeat": "FREQ=DAILY;BYHOUR=7"}, {"at": "08:30"}, "every day at 8:30"),
        ({"at": "Fri 7am"}, {"repeat": "weekly"}, "every Friday at 7:00"),
        ({"schedule": "@daily"}, {"at": "Fri 7am", "repeat": None}, None),
    ],
)
async def test_a_new_time_moves_what_repeats(enso, beats, clock, timing, changes, words):
    async with enso.offline():
        with clock.in_use():
            await enso.call("beats.remind", text="x", **timing)
            assert (await beats.do("update", changes=changes))["schedule_words"] == words


async def test_a_day_that_does_not_fit_the_schedule_is_refused(enso, beats):
    async with enso.offline():
        await enso.call("beats.remind", text="x", repeat="FREQ=WEEKLY;BYDAY=FR;BYHOUR=7")
        with pytest.raises(EnsoError, match="--repeat none"):
            await beats.do("update", changes={"at": "2099-01-01T09:00"})


async def test_a_sent_reminder_is_snoozed_or_moved_and_a_rule_ends(enso, beats, clock):
    async def sent_at(instant):
        count = len(beats.said())
        clock.set(instant)
        await eventually(lambda: len(beats.said()) > count)

    async with clock.running(enso):
        await enso.call("beats.remind", text="Bank", at="9am")
        await sent_at("2027-03-17T09:00Z")
        assert await beats.do("snooze", until="evening") == "Snoozed until 18:00."
        await sent_at("2027-03-17T18:00Z")
        assert await beats.do("snooze") == "Snoozed until 19:00."  # As an old button asks.
        assert await beats.do("snooze", until="tomorrow") == "Snoozed until Thu 18 Mar 09:00."
        await sent_at("2027-03-18T09:00Z")
        await beats.do(
            "update", changes={"text": "Loan", "at": "5pm", "repeat": "FREQ=DAILY;COUNT=2"}
        )
        await sent_at("2027-03-18T17:00Z")
        await sent_at("2027-03-19T17:00Z")
        ended = await beats.do("show")
    assert beats.said()[-2:] == ["Loan", "Loan"]
    assert (ended["state"], ended["upcoming"]) == ("fulfilled", [])


async def test_checks_stop_when_their_rule_ends(enso, beats, clock):
    async with clock.running(enso):
        await beats.create(at="9am", repeat="FREQ=DAILY;COUNT=1", watch="echo same")
        clock.set("2027-03-17T09:00Z")
        (notice,) = await eventually(beats.said)
    assert "its schedule has ended" in notice
    assert enso.calls() == []
