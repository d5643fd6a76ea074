from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.core.errors import EnsoError
from enso.schedules.schedule import Schedule

NEW_YORK, BERLIN = ZoneInfo("America/New_York"), ZoneInfo("Europe/Berlin")
MINUTE = timedelta(minutes=1)
at = datetime.fromisoformat


def slots(cron, after, count, zone=NEW_YORK):
    found = Schedule.parse(cron, zone).upcoming(at(after), count)
    return [slot.astimezone(zone).isoformat(timespec="minutes")[5:] for slot in found]


@pytest.mark.parametrize("cron", ["30 2 * * *", "0,30 2 * * *", "0,30 2,3 * * *"])
def test_times_in_the_gap_run_once_as_it_ends(cron):
    first, second = slots(cron, "2026-03-08T00:00-05:00", 2)
    assert first == "03-08T03:00-04:00"
    assert second > first


def test_a_repeated_time_runs_the_first_time_round():
    once = ["11-01T01:30-04:00", "11-02T01:30-05:00"]
    assert slots("30 1 * * *", "2026-11-01T00:00-04:00", 2) == once
    assert slots("30 1 * * *", "2026-11-01T01:10-05:00", 1) == once[1:]
    berlin = slots("30 2 * * *", "2026-10-25T00:00+02:00", 2, BERLIN)
    assert berlin == ["10-25T02:30+02:00", "10-26T02:30+01:00"]


@pytest.mark.parametrize("night", ["2026-03-08T00:00-05:00", "2026-11-01T00:00-04:00"])
@pytest.mark.parametrize(("cron", "minutes"), [("*/15 * * * *", 15), ("30 * * * *", 60)])
def test_an_interval_keeps_real_time_on_both_nights(night, cron, minutes):
    found = Schedule.parse(cron, NEW_YORK).upcoming(at(night), 20)
    assert {b - a for a, b in pairwise(found)} == {minutes * MINUTE}


def test_a_minute_loop_in_local_time_fires_a_repeated_time_once():
    schedule, fired = Schedule.parse("30 1 * * *", NEW_YORK), []
    cursor = start = at("2026-11-01T04:00Z")
    for minute in range(240):
        if slot := schedule.latest(cursor, (start + minute * MINUTE).astimezone(NEW_YORK)):
            fired.append(cursor := slot)
    assert fired == [at("2026-11-01T05:30Z")]


@pytest.mark.parametrize("start", ["2026-03-07T15:00Z", "2026-03-07T10:00-05:00"])
def test_a_start_in_any_offset_gives_wall_time_in_the_zone(start):
    assert slots("0 9 * * *", start, 1) == ["03-08T09:00-04:00"]


def test_a_slot_is_due_at_its_very_second():
    nine = at("2026-06-02T09:00-04:00")
    assert Schedule.parse("0 9 * * *", NEW_YORK).latest(nine - timedelta(days=3), nine) == nine


@pytest.mark.parametrize(
    ("cron", "reason"),
    [
        ("0 0 9 * * *", "no field for seconds"),
        ("0 */5 * * * *", "no field for seconds"),
        ("0 0 9 * * * 2026", "no field for seconds"),
        ("0 0 30 2 *", "never runs"),
        ("@reboot", "not five cron fields"),
        ("@every 5m", "not five cron fields"),
        ("", "not five cron fields"),
        ("R * * * *", "not a minute"),
        ("H * * * *", "not a minute"),
        ("*/0 * * * *", "not a minute"),
        ("0 24 * * *", "from 0 to 23"),
        ("0 9 32W * *", "not a day"),
        ("0 9 * * jan", "not a weekday"),
    ],
)
def test_refused(cron, reason):
    with pytest.raises(EnsoError, match=reason):
        Schedule.parse(cron, UTC)


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("@daily", ["06-02T00:00", "06-03T00:00"]),
        ("@Hourly", ["06-01T01:00", "06-01T02:00"]),
        ("@weekly", ["06-07T00:00", "06-14T00:00"]),
        ("0 0 29 2 *", ["02-29T00:00", "02-29T00:00"]),
        ("0 9-9 * * *", ["06-01T09:00", "06-02T09:00"]),
        ("0 9 * * 1-1", ["06-01T09:00", "06-08T09:00"]),
        ("0  09 * * MON-1", ["06-01T09:00", "06-08T09:00"]),
        ("0 9 * * sat-sun", ["06-06T09:00", "06-07T09:00"]),
        ("0 9 * * 7", ["06-07T09:00", "06-14T09:00"]),
        ("0 9 * * 1#1", ["06-01T09:00", "07-06T09:00"]),
        ("0 9 L * *", ["06-30T09:00", "07-31T09:00"]),
        ("0 9 15W * *", ["06-15T09:00", "07-15T09:00"]),
        ("0 9 * * fri-tue/2", ["06-02T09:00", "06-05T09:00"]),
        ("0 9 * * Lfri", ["06-26T09:00", "07-31T09:00"]),
        ("0 9 * * 1#1,fri", ["06-01T09:00", "06-05T09:00"]),
        ("0 9 2 * L5", ["06-02T09:00", "06-26T09:00"]),
        ("0 9 15W,L * *", ["06-15T09:00", "06-30T09:00"]),
        ("0 9 31 6 mon", ["06-01T09:00", "06-08T09:00"]),
        ("59/5 9 * * *", ["06-01T09:59", "06-02T09:59"]),
    ],
)
def test_accepted(cron, expected):
    assert [slot[:11] for slot in slots(cron, "2026-06-01T00:00Z", 2, UTC)] == expected
    names_both = "*" not in cron.split()[2::2] and not cron.startswith("@")
    assert bool(Schedule.parse(cron, UTC).warnings) == names_both


def test_days_and_weekdays_are_either_or_with_a_warning():
    june = [s for s in slots("0 9 1-7 * 1", "2026-06-01T00:00Z", 20, UTC) if s.startswith("06")]
    assert len(june) == 11
    assert "0 9 * * 1#1" in Schedule.parse("0 9 1-7 * 1", UTC).warnings[0]


@pytest.mark.parametrize(("cron", "minutes"), [("*/90 * * * *", "0"), ("*/45 * * * *", "0,45")])
def test_an_uneven_step_warns_of_what_it_does(cron, minutes):
    assert Schedule.parse(cron, UTC).warnings[0].endswith(f"runs at minute {minutes}")


@given(
    st.sampled_from(["*/7 * * * *", "30 2 * * *", "0,5 1-3 * * 0", "* 2 * * *"]),
    st.sampled_from([at("2026-03-28T22:00Z"), at("2026-10-24T22:00Z")]),
    st.integers(0, 20_000),
    st.integers(0, 9_000),
)
def test_latest_is_where_stepping_forward_ends(cron, night, start, span):
    schedule = Schedule.parse(cron, BERLIN)
    since, last = night + timedelta(seconds=start), None
    until = since + timedelta(seconds=span)
    while (slot := schedule.after(last or since)) <= until:
        last = slot
    assert schedule.latest(since, until) == last


@given(st.lists(st.text("0123456789*/-,#lw?", min_size=1, max_size=3), min_size=5, max_size=5))
def test_any_text_is_refused_or_gives_slots(fields):
    try:
        schedule = Schedule.parse(" ".join(fields), BERLIN)
    except EnsoError as error:
        assert error.hint
    else:
        assert schedule.after(at("2026-01-01T00:00Z")) > at("2026-01-01T00:00Z")
