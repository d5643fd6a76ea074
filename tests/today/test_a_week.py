"""A week on a clock that the test owns. At its end, every slot and reminder is accounted for.

Each hour passes as one step. The machine sleeps twice, the service is restarted, the clock is set
back, summer time begins, and on two days the budget is spent.
"""

import re
from collections import Counter
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from enso.core.times import from_ms, to_ms
from enso.jobs.files import load_jobs
from tests.support.harness import eventually
from tests.support.wall_clock import WallClock

ZONE = ZoneInfo("Europe/Berlin")
HOUR = timedelta(hours=1)
START = "2027-03-24T00:00+01:00"  # A Wednesday. On Sunday the clocks go from 02:00 to 03:00.
END = "2027-03-31T00:00+02:00"
JOBS = {"nightly": (2,), "often": (0, 6, 12, 18), "digest": (9,), "eager": (8,)}
PILLS = (7, 20)
ONCE = {
    "awake": "2027-03-24T15:00",
    "asleep": "2027-03-26T03:00",
    "no budget": "2027-03-27T10:00",
    "in the gap": "2027-03-28T02:00",
    "clock set back": "2027-03-29T12:00",
}


def slots(hours):
    """The week's instants at these hours. Python moves one in the gap to just after it."""
    days = range(24, 32)
    found = (datetime(2027, 3, day, hour, tzinfo=ZONE) for day in days for hour in hours)
    first, last = (to_ms(datetime.fromisoformat(text)) for text in (START, END))
    return [ms for ms in (int(each.timestamp() * 1000) for each in found) if first < ms <= last]


def times_told(text):
    """How many slots a notice or a reminder stands for."""
    found = re.search(r"(\d+) times", text)
    return int(found[1]) if found else 1


class Week:
    def __init__(self, enso):
        self.enso = enso
        self.clock = WallClock(START)
        self.jobs = []

    async def until(self, text):
        while self.clock.instant < datetime.fromisoformat(text):
            await self.jump((self.clock.instant + HOUR).isoformat())

    async def jump(self, text):
        self.clock.set(text)
        await eventually(self._is_settled)

    def _is_settled(self):
        instant = self.clock.instant
        busy = """
            SELECT 1 WHERE ?2 IS NOT (SELECT value FROM _enso_marks WHERE name = 'jobs.last_tick')
            UNION ALL SELECT 1 FROM _enso_beats WHERE next_at <= ?1 OR followup_at <= ?1
            UNION ALL SELECT 1 FROM _enso_runs WHERE ended_at IS NULL
            UNION ALL SELECT 1 FROM _enso_missed_slots
            UNION ALL SELECT 1 FROM _enso_buttons WHERE state <> 'open'
        """
        cursors = dict(self.enso.sql("SELECT name, cursor FROM _enso_jobs"))
        if self.enso.sql(busy, to_ms(instant), instant.isoformat()) or not cursors:
            return False
        passed = [job.schedule.after(from_ms(cursors[job.name])) <= instant for job in self.jobs]
        return not any(passed) and not self.enso.env.admission.accepted

    def said(self, source):
        sql = "SELECT id, text, created_at FROM _enso_outbox WHERE source = ? ORDER BY id"
        return self.enso.sql(sql, source)

    async def press(self, source, label):
        id = self.said(source)[-1][0]
        await self.enso.call("chat.say", workspace="default", text=f"/press {id} {label}")
        await eventually(self._is_settled)


@pytest.mark.slow
async def test_every_slot_and_reminder_of_a_hard_week_is_accounted_for(enso, jobs):
    enso.configure(timezone=ZONE.key, agent={"daily_budget_usd": 1})
    for name, hours in JOBS.items():
        prerun = None if name == "digest" else "exit 1"
        cron = f"0 {','.join(map(str, hours))} * * *"
        jobs.write(name, schedule=cron, prerun=prerun, catch_up=str(name == "eager").lower())
    week = Week(enso)

    async with week.clock.running(enso) as env:
        week.jobs = load_jobs(env.home, env.config)
        await week.jump(START)
        await enso.call("beats.remind", text="pills", schedule="0 7,20 * * *")
        for text, at in ONCE.items():
            await enso.call("beats.remind", text=text, at=at)
        await week.until("2027-03-25T19:00+01:00")
        await week.jump("2027-03-26T11:00+01:00")  # Asleep for a night.
    async with week.clock.running(enso):
        await week.press("job:digest", "Run")
        await week.press("beat:HB-003", "Snooze 1 hour")
        await week.until("2027-03-26T23:00+01:00")
        enso.configure(agent={"daily_budget_usd": 0})
        await week.until("2027-03-28T10:00+02:00")
        enso.configure(agent={"daily_budget_usd": 1})
        await week.until("2027-03-29T13:00+02:00")
        await week.jump("2027-03-29T08:00+02:00")  # The clock is set back.
        await week.until("2027-03-29T22:00+02:00")
        await week.jump("2027-03-30T06:00+02:00")  # Asleep again, until the minute of a slot.
        await week.until(END)

    runs = enso.sql("SELECT job, slot, status, late FROM _enso_runs WHERE slot")
    for name, hours in JOBS.items():
        ran = [slot for job, slot, _, _ in runs if job == name]
        missed = sum(times_told(text) for _, text, _ in week.said(f"job:{name}"))
        assert len(set(ran)) == len(ran) and set(ran) <= set(slots(hours)), name
        assert len(ran) + missed == len(slots(hours)), name
    assert [text for _, text, _ in week.said("job:often")] == [
        "Job `often` did not run 2 times, from 00:00 to 06:00: the machine slept, or Enso was "
        "not running.",
        "Job `often` did not run at 00:00: the machine slept, or Enso was not running. Its "
        "latest run was still in time.",
    ]
    assert [job for job, _, _, late in runs if late] == ["eager"]
    assert Counter(status for job, _, status, _ in runs if job == "digest") == {
        "ok": 4,
        "skipped": 2,
    }
    assert enso.sql("SELECT job, status FROM _enso_runs WHERE slot IS NULL") == [("digest", "ok")]
    assert sum("daily budget" in text for _, text, _ in week.said("enso")) == 2

    pills = week.said("beat:HB-001")
    assert sum(times_told(text) for _, text, _ in pills) == len(slots(PILLS))
    assert {at for _, text, at in pills if text == "pills"} <= set(slots(PILLS))
    once = [
        (text, f"{from_ms(at).astimezone(ZONE):%a %H:%M}")
        for number in range(2, 7)
        for _, text, at in week.said(f"beat:HB-00{number}")
    ]
    assert once == [
        ("awake", "Wed 15:00"),
        ("asleep\n\n(This was due at 03:00.)", "Fri 11:00"),
        ("asleep", "Fri 12:00"),
        ("no budget", "Sat 10:00"),
        ("in the gap", "Sun 03:00"),
        ("clock set back", "Mon 12:00"),
    ]
