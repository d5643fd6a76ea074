from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import pytest

from enso.core.times import now, to_ms
from enso.jobs import store
from enso.jobs.execution import Order
from enso.jobs.model import Header, Job, due
from enso.jobs.running import open_run
from enso.runs.store import list_runs
from enso.schedules.schedule import Schedule
from enso.store.schema import open_writer
from tests.support.harness import eventually, is_running, until

START, QUARTER = datetime(2026, 1, 1, tzinfo=UTC), timedelta(minutes=15)
HAND_ON = "RUN: enso task advance $ENSO_TASK --message done"
SHIFTS = (3, 4, 10, 11)  # The months in which these zones change their clocks.


@cache
def clock(zone):
    """What the zone's clocks show at each quarter of an hour of the year."""
    instants = (START + n * QUARTER for n in range(365 * 96))
    return [(at, at.astimezone(zone).replace(tzinfo=None, fold=0)) for at in instants]


def expected(zone, matches, real_time):
    """The slots, found by watching the clock instead of by asking croniter."""
    furthest = clock(zone)[0][1]
    for instant, shown in clock(zone)[1:]:
        passed = [furthest + n * QUARTER for n in range(1, (shown - furthest) // QUARTER + 1)]
        furthest = max(furthest, shown)
        if any(map(matches, [shown] if real_time else passed)):
            yield instant


@pytest.mark.parametrize("name", ["America/New_York", "Europe/Berlin", "Australia/Lord_Howe"])
@pytest.mark.parametrize(
    ("cron", "matches"),
    [
        ("15 2 * * *", lambda t: (t.hour, t.minute) == (2, 15)),
        ("30 1 * * 0", lambda t: (t.hour, t.minute, t.weekday()) == (1, 30, 6)),
        ("45 * * 3,4,10,11 0", lambda t: (t.minute, t.weekday()) == (45, 6) and t.month in SHIFTS),
    ],
)
def test_a_year_fires_every_slot_exactly_once(tmp_path, name, cron, matches):
    zone = ZoneInfo(name)
    job = Job("a", tmp_path, Header("a", "default", True), "", zone, Schedule.parse(cron, zone))
    db = open_writer(tmp_path / "enso.db")
    with db:
        store.reset(db, {"a": job.rhythm}, [], START)
        upcoming = job.schedule.after(START)
        for tick, _ in clock(zone):
            if tick >= upcoming:
                slot = due(job, store.state(db, "a").cursor, tick)
                assert open_run(db, job, Order("schedule", slot), None)
                assert not open_run(db, job, Order("schedule", slot), None)  # As after a restart.
                upcoming = job.schedule.after(store.state(db, "a").cursor)
    runs = list_runs(db, limit=10_000)[::-1]
    assert [run.slot for run in runs] == list(expected(zone, matches, cron.split()[1] == "*"))
    assert len(runs) >= 52
    assert not any(run.late for run in runs)
    assert store.state(db, "a").missed_slot is None
    db.close()


async def test_a_new_job_waits_and_a_slot_fires_once_across_a_restart(enso, jobs):
    jobs.write(schedule=jobs.daily())
    async with enso.running():
        await jobs.tick()
        assert jobs.statuses() == []
        assert await jobs.fire() == "ok"
        await jobs.tick()
    async with enso.running():
        await jobs.tick()
    assert jobs.statuses() == ["ok"]


async def test_after_sleep_catch_up_runs_once_late_and_otherwise_the_miss_shows(enso, jobs):
    jobs.write("eager", schedule=jobs.daily(60), catch_up="true")
    jobs.write("lax", schedule=jobs.daily(60))
    async with enso.running():
        await jobs.rewind(hours=5 * 24)
        await eventually(lambda: jobs.statuses() == ["ok"])
        await eventually(lambda: enso.sql("SELECT 1 FROM _enso_jobs WHERE missed_slot"))
        eager, lax = await enso.call("jobs.list")
    assert [(run["late"], run["trigger"]) for run in eager["recent"]] == [(True, "schedule")]
    assert "This run is late" in enso.calls()[0]["prompt"]
    assert lax["recent"] == eager["warnings"] == []
    assert lax["warnings"][0].startswith("missed its slot at")


async def test_a_broken_or_disabled_job_holds_up_no_other(enso, jobs):
    for number in range(9):
        jobs.write(f"good-{number}", schedule=jobs.daily(), prerun="exit 1")
    jobs.write("off", schedule=jobs.daily(), enabled="no")
    jobs.write("broken", schedule=jobs.daily(), at="2026-02-30")
    async with enso.running():
        await jobs.rewind()
        await eventually(lambda: jobs.statuses() == ["no_work"] * 9)
        assert [job["name"] for job in await enso.call("jobs.list") if job["problems"]] == [
            "broken"
        ]


async def test_a_changed_schedule_or_a_corrected_clock_starts_afresh(enso, jobs):
    jobs.write()
    async with enso.running():
        await jobs.rewind()
        jobs.write(schedule=jobs.daily())
        await jobs.tick()
        enso.sql("UPDATE _enso_jobs SET cursor = ?", to_ms(now() + timedelta(days=400)))
        await jobs.tick()
    assert jobs.statuses() == []
    assert enso.sql("SELECT cursor <= ? FROM _enso_jobs", to_ms(now())) == [(1,)]


async def test_a_slot_during_a_run_is_skipped_and_a_stop_closes_the_row(enso, jobs):
    jobs.write(schedule=jobs.daily(), prompt="SLEEP: 60")
    async with enso.running():
        await jobs.rewind()
        await eventually(enso.calls)
        await jobs.rewind()
        reason = "SELECT 1 FROM _enso_jobs WHERE missed_reason LIKE '%had not finished'"
        await eventually(lambda: enso.sql(reason))
    assert jobs.statuses() == ["error"]


async def test_nothing_starts_while_an_update_has_closed_the_gate(enso, jobs):
    jobs.write(schedule=jobs.daily())
    async with enso.running():
        enso.home.maintenance.write_text("{}")
        await jobs.rewind()
        await jobs.tick()
        assert jobs.statuses() == []
        enso.home.maintenance.unlink()
        await jobs.tick()
        await eventually(lambda: jobs.statuses() == ["ok"])


async def test_a_failing_prerun_alerts_once_a_day_and_its_recovery_once(enso, jobs):
    failing = 'echo hunter2 >&2; echo "ENSO_ERROR: no VPN at $RANDOM" >&2; exit 2'
    directory = jobs.write(schedule=jobs.daily(), prerun=failing, notify="terminal:ops")
    async with enso.running():
        assert [await jobs.fire() for _ in range(2)] == ["prerun_error"] * 2
        (alert,) = jobs.said()
        enso.sql("UPDATE _enso_notices SET told_at = told_at - 86400000")
        await jobs.fire()
        (directory / "prerun.sh").write_text("exit 1")
        assert [await jobs.fire() for _ in range(2)] == ["no_work"] * 2
    assert "no VPN" in alert
    assert "hunter2" not in alert
    assert ["recovered" in text for text in jobs.said()] == [False, False, True]
    assert enso.sql("SELECT DISTINCT place FROM _enso_outbox") == [("terminal:ops",)]


async def test_a_failure_is_news_again_after_a_success(enso, jobs):
    schedule = jobs.daily()
    async with enso.running():
        for prompt in ("FAIL: boom", "FAIL: boom", "SAY: fine", "FAIL: boom"):
            jobs.write(schedule=schedule, prompt=prompt)
            await jobs.fire()
    assert ["boom" in text for text in jobs.said()] == [True, False, True]


async def test_a_kill_in_the_middle_of_a_run_repeats_nothing(enso, jobs):
    jobs.write(schedule=jobs.daily(), prompt="SLEEP: 60")
    async with enso.running():
        await jobs.tick()
    enso.sql("UPDATE _enso_jobs SET cursor = cursor - 3600000 WHERE name = 'demo'")
    service = enso.serve()
    (call,) = until(enso.calls)
    service.kill()
    service.wait()
    async with enso.running():
        await jobs.tick()
        await jobs.tick()
    assert enso.sql("SELECT status FROM _enso_runs WHERE job = 'demo'") == [("error",)]
    assert len(enso.calls()) == 1
    assert not is_running(call["pid"])
    assert sum("`demo` failed. The run was interrupted" in text for text in jobs.said()) == 1


async def test_a_manual_stage_run_without_work_says_so_and_skips_the_prerun(enso, jobs):
    enso.configure(projects={"EN": {"name": "Enso", "workspace": "default", "stages": ["work"]}})
    directory = jobs.write(schedule=None, project="EN", stage="work", prerun="touch seen")
    async with enso.offline():
        ran = await jobs.run()
    assert (ran["ok"], ran["status"], ran["task"]) == (True, "no_work", None)
    assert not (directory / "seen").exists()


async def test_a_stage_job_fires_while_work_is_ready_and_leaves_no_row_otherwise(enso, jobs):
    enso.configure(projects={"EN": {"name": "Enso", "workspace": "default", "stages": ["work"]}})
    jobs.write(schedule=None, project="EN", stage="work", prompt=HAND_ON)
    async with enso.running():
        await jobs.tick()
        assert jobs.statuses() == []
        for title in ("One", "Two"):
            await enso.call("tasks.add", project="EN", title=title)
        await eventually(lambda: jobs.statuses() == ["ok", "ok"])
    assert len({call["session"] for call in enso.calls()}) == 2
    assert enso.sql("SELECT trigger, task FROM _enso_runs") == [
        ("ready", "EN-001"),
        ("ready", "EN-002"),
    ]
