"""A clock that jumps ahead and comes back silences nothing."""

from datetime import datetime

import pytest

from enso.core.times import to_ms
from enso.runs.budget import background_held
from tests.support.harness import eventually
from tests.support.wall_clock import WallClock

BEAT = {"title": "Watch", "instructions": "x", "completion": "x", "allowed_actions": "x"}
QUIET = {"schedule": "0 9 * * *", "gate_script": "exit 1"}


def ms(text):
    return to_ms(datetime.fromisoformat(text))


@pytest.mark.parametrize("wrong", ["2027-03-09T15:00Z", "2031-01-01T15:00Z"])
async def test_what_it_leapt_over_comes_at_its_time(enso, jobs, wrong):
    jobs.write(schedule="0 9 * * *", prerun="exit 1")
    clock = WallClock("2027-03-09T08:00Z")

    def sent():
        sql = "SELECT text FROM _enso_outbox WHERE created_at = ? AND kind = 'reminder'"
        return sorted(text for (text,) in enso.sql(sql, to_ms(clock.instant)))

    def is_checked():
        sql = "SELECT 1 FROM _enso_beats WHERE id = 1 AND last_check_at = ?"
        return enso.sql(sql, to_ms(clock.instant))

    async with clock.running(enso):
        await enso.call("beats.create", **BEAT, **QUIET, followup_at="2040-01-01T00:00Z")
        await enso.call("beats.resume", ref="HB-001")
        await enso.call("beats.remind", text="daily", schedule="0 9 * * *")
        for text in ("once", "done", "snoozed"):
            await enso.call("beats.remind", text=text, at="2027-03-09T09:00Z")
        await eventually(lambda: enso.sql("SELECT 1 FROM _enso_jobs"))

        clock.set(wrong)
        await eventually(lambda: len(jobs.said()) == 5 and is_checked())
        await enso.call("beats.done", ref="HB-004")
        await enso.call("beats.snooze", ref="HB-005")
        await enso.call("beats.remind", text="made meanwhile", schedule="0 9 * * *")
    clock.set("2027-03-09T08:00Z")
    async with clock.running(enso):
        await eventually(lambda: enso.sql("SELECT 1 FROM _enso_jobs WHERE missed_slot IS NULL"))
        await eventually(
            lambda: enso.sql("SELECT 1 FROM _enso_beat_events WHERE kind LIKE 'resc%'")
        )
        assert (await enso.call("today.show"))["today"]["needs"] == []

        clock.set("2027-03-09T09:00Z")
        await eventually(lambda: len(sent()) == 4 and is_checked())
        await eventually(lambda: jobs.statuses() == ["no_work"])
    assert sent() == ["daily", "made meanwhile", "once", "snoozed"]
    assert enso.sql("SELECT followup_at FROM _enso_beats WHERE id = 1") == [
        (ms("2040-01-01T00:00Z"),)
    ]


async def test_what_was_spent_on_a_wrong_date_does_not_hold_every_day_before_it(enso, jobs):
    enso.configure(agent={"daily_budget_usd": 0.001})
    jobs.write()
    clock = WallClock("2031-01-01T15:00Z")
    async with clock.running(enso) as env:
        await jobs.run()
        with clock.in_use():
            assert await background_held(env)
            clock.set("2027-03-09T08:00Z")
            assert await background_held(env) is None
        assert (await enso.call("today.show"))["today"]["ran"] == []
