from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from dateutil.rrule import rrulestr
from hypothesis import given, settings
from hypothesis import strategies as st

from enso.core.errors import EnsoError
from enso.core.times import Clock
from enso.schedules.moments import parse_moment
from enso.schedules.schedule import NEVER, Schedule, new_schedule

BERLIN = ZoneInfo("Europe/Berlin")
NOW = datetime(2027, 3, 17, 14, 10, 30, tzinfo=BERLIN)  # A Wednesday. Clocks change on the 28th.


class Still(Clock):
    def now(self):
        return NOW.astimezone(UTC)


@pytest.fixture(autouse=True)
def _still():
    with Still().in_use():
        yield


def made(text, at=None):
    return Schedule.parse(new_schedule(text, at, BERLIN), BERLIN)


def shown(instant):
    return f"{instant.astimezone(BERLIN):%m-%d %H:%M}"


@pytest.mark.parametrize(
    ("text", "at", "words", "times"),
    [
        ("FREQ=WEEKLY;INTERVAL=2", "friday 7am", "every other Friday at 7:00",
         "03-19 07:00, 04-02 07:00, 04-16 07:00"),
        ("Every other Monday", "07:00", "every other Monday at 7:00",
         "03-22 07:00, 04-05 07:00, 04-19 07:00"),
        ("RRULE:FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1;BYHOUR=16", None,
         "on the last weekday of every month at 16:00", "03-31 16:00, 04-30 16:00, 05-31 16:00"),
        ("FREQ=DAILY;COUNT=2", "2027-03-27T02:30", "every day at 2:30, until 28 Mar 2027",
         "03-27 02:30, 03-28 03:00"),
        ("freq=daily; until=20270319", "9pm", "every day at 21:00, until 19 Mar 2027",
         "03-17 21:00, 03-18 21:00, 03-19 21:00"),
        ("yearly", "1960-05-04T09:00", "every year on the 4th of May at 9:00",
         "05-04 09:00, 05-04 09:00, 05-04 09:00"),
        ("every 45 minutes", None, "every 45 minutes", "03-17 14:55, 03-17 15:40, 03-17 16:25"),
        ("30 7 * * 1-5", None, "every weekday at 7:30", "03-18 07:30, 03-19 07:30, 03-22 07:30"),
    ],
)  # fmt: skip
def test_a_new_schedule_says_what_it_does(text, at, words, times):
    schedule = made(text, at)
    assert schedule.words == words
    assert ", ".join(map(shown, schedule.upcoming(NOW))) == times


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("* * * * *", "every minute"),
        ("@hourly", "every hour"),
        ("15 */2 * * *", "every 2 hours at :15"),
        ("*/15 9-17 * * 1-5", "every 15 minutes from 9:00 to 17:45, every weekday"),
        ("0 8,20 * * 6,0", "every Saturday and Sunday at 8:00 and 20:00"),
        ("0 9 1,L * *", "on the 1st and last day of every month at 9:00"),
        ("0 9 * 3 1#1", "on the first Monday of March at 9:00"),
        ("0 7 * * 5/2", "every Friday and Sunday at 7:00"),
    ],
)
def test_a_stored_cron_line_in_words(cron, words):
    assert Schedule.parse(cron, BERLIN).words == words


@pytest.mark.parametrize(
    ("text", "at", "cause"),
    [
        ("0 7 * * 5/2", None, "FREQ=WEEKLY;INTERVAL=2"),
        ("0 7 */14 * *", None, "FREQ=DAILY;INTERVAL=14"),
        ("0 7 * * *", "tomorrow 7am", "no start"),
        ("FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30", "9am", "never runs"),
        ("FREQ=HOURLY;INTERVAL=2;BYHOUR=3", "tomorrow 8am", "never runs"),
        ("FREQ=MINUTELY;BYSETPOS=2", None, "cannot go with"),
        ("FREQ=SECONDLY", None, "FREQ must be"),
        ("FREQ=DAILY;INTERVAL=0", "9am", "1 to 1000"),
        ("FREQ=WEEKLY;BYDAY=2FR", "9am", "INTERVAL=2"),
        ("FREQ=DAILY;COUNT=2", "2020-01-01T09:00", "ended already"),
        ("FREQ=DAILY;BYMONTH=2;BYMONTHDAY=29;COUNT=1000", "9am", "leave it out"),
        ("FREQ=DAILY", "2027-04-01", "no time of day"),
        ("FREQ=WEEKLY", "9am", "which day"),
    ],
)
def test_what_would_not_do_as_meant_is_refused(text, at, cause):
    with pytest.raises(EnsoError, match=cause):
        made(text, at)


@pytest.mark.parametrize(
    ("rule", "gaps"), [("hourly", [1, 1, 1, 1]), ("FREQ=HOURLY;INTERVAL=2", [2, 3, 2, 2])]
)
def test_only_a_rule_for_every_hour_keeps_real_time_when_the_clocks_go_back(rule, gaps):
    schedule = made(rule, "2027-10-31T00:00")
    slots = schedule.upcoming(NOW, 5)
    assert [(b - a) / timedelta(hours=1) for a, b in pairwise(slots)] == gaps


def test_a_rule_that_has_ended_has_no_next_slot():
    schedule = made("FREQ=DAILY;COUNT=2", "9am")
    last = schedule.latest(NOW, NOW + timedelta(days=400))
    assert shown(last) == "03-19 09:00"
    assert schedule.after(last) == schedule.after(NEVER) == NEVER


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from(["HOURLY", "DAILY", "WEEKLY", "MONTHLY", "YEARLY"]),
    st.integers(1, 3),
    st.sampled_from(["", ";BYDAY=TU,SU", ";BYDAY=MO,FR;WKST=FR", ";BYMINUTE=5,35", ";COUNT=9"]),
    st.datetimes(datetime(2020, 1, 1), datetime(2028, 1, 1)),
    st.integers(0, 30),
)
def test_a_walk_from_nearby_agrees_with_one_from_the_start(frequency, interval, more, start, skip):
    text = f"DTSTART:{start:%Y%m%dT%H%M}00 RRULE:FREQ={frequency};INTERVAL={interval}{more}"
    expected = [each.replace(tzinfo=UTC) for each in islice(rrulestr(text), skip + 4)]
    since = expected[min(skip, len(expected) - 1)]
    schedule = Schedule.parse(text, UTC)
    assert schedule.upcoming(since) == expected[skip + 1 :]
    assert schedule.words


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("tomorrow 9am", "03-18 09:00"),
        ("9:30 P.M. Tomorrow", "03-18 21:30"),
        ("tomorrow at 7:30", "03-18 07:30"),
        ("tonight at 8", "03-17 20:00"),
        ("9am", "03-18 09:00"),
        ("17:00", "03-17 17:00"),
        ("midnight", "03-18 00:00"),
        ("Friday noon", "03-19 12:00"),
        ("next Monday 8am", "03-22 08:00"),
        ("wed 9am", "03-24 09:00"),
        ("in 1 hour and 20 minutes", "03-17 15:30"),
        ("in 2 weeks", "03-31 14:10"),
        ("in 3 days at 9am", "03-20 09:00"),
        ("April 3rd, 2027 at 6pm", "04-03 18:00"),
        ("Sat 3 Apr 18:00", "04-03 18:00"),
        ("2027-04-03 6pm", "04-03 18:00"),
        ("2027-04-03T16:00Z", "04-03 18:00"),
    ],
)
def test_moments_as_people_write_them(text, moment):
    assert shown(parse_moment(text, BERLIN)) == moment


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tomorrow", "no time of day"),
        ("tomorrow morning", "no time of day"),
        ("tomorrow at 9", "am or pm"),
        ("tomorrow 3:00", "03:00 or 15:00"),
        ("9:00", "09:00 or 21:00"),
        ("next friday 9am", "2027-03-19 or 2027-03-26"),
        ("wednesday 6pm", "2027-03-17 or 2027-03-24"),
        ("03/04/2027 9am", "month first"),
        ("Friday 3 April 9am", "is a Saturday"),
        ("28 March 02:30", "is skipped"),
        ("friday midnight", "start or end"),
        ("tomorrow 9am PST", "not a valid"),
        ("31 April 9am", "not a valid"),
        ("", "no time of day"),
    ],
)
def test_an_unclear_moment_names_its_cause(text, cause):
    with pytest.raises(EnsoError, match=cause):
        parse_moment(text, BERLIN)
