"""Going on after a usage limit: chat turns, jobs, stages and beats."""

import json
import shlex
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.core.times import Clock, now, to_ms
from enso.engine.wakeups import Tick
from enso.jobs import events
from enso.providers import resets
from enso.runs import continuations
from tests.support.harness import ROOT, eventually

SPARE = {"provider": "claude", "model": "sonnet", "effort": "low"}
PLANS = "SELECT kind, at FROM _enso_continuations"

# Adds a file's orders, if there is such a file, to each prompt on its way to the provider.
ADD_LIMIT = """
import json, os, sys
for message in map(json.loads, sys.stdin):
    if message["type"] == "user" and os.path.exists(sys.argv[1]):
        message["message"]["content"] += open(sys.argv[1]).read()
    print(json.dumps(message), flush=True)
"""


class Subscription:
    """Makes the scripted provider meet a limit after it has obeyed its prompt."""

    def __init__(self, enso):
        self.enso = enso
        script = ROOT / "tests/support/scripted.py"
        python = f'"{sys.executable}" -IS'
        enso.script(
            "claude",
            'for word; do [ "$last" = --model ] && model=$word; last=$word; done\n'
            f'{python} -c {shlex.quote(ADD_LIMIT)} "$HOME/limit-$model" | {python} "{script}" "$@"',
        )

    def spend(self, model="opus", hours=2):
        at = (now() + timedelta(hours=hours)).replace(microsecond=0)
        info = {"status": "rejected", "resetsAt": int(at.timestamp())}
        line = json.dumps({"type": "rate_limit_event", "rate_limit_info": info})
        words = f"You've hit your limit · resets {at:%I:%M%p} (UTC)"
        (self.enso.user_home / f"limit-{model}").write_text(f"\nEMIT: {line}\nFAIL: {words}\n")
        return at

    def pass_time(self):
        self.enso.sql("UPDATE _enso_continuations SET at = ?", to_ms(now()))
        self.enso.sql("UPDATE _enso_beats SET followup_at = ?", to_ms(now()))
        self.enso.env.wakeups.send(Tick())

    def reset(self):
        for path in self.enso.user_home.glob("limit-*"):
            path.unlink()
        self.pass_time()

    async def press(self, label):
        sql = "SELECT data FROM _enso_buttons WHERE action ->> 'label' = ?"
        ((data,),) = self.enso.sql(sql, label)
        await self.enso.call("chat.press", workspace="default", data=data)


@pytest.fixture
def plan(enso):
    return Subscription(enso)


def assert_goes_on(first, second, request):
    assert second["session"] == first["session"]
    assert "--resume" in second["argv"]
    assert continuations.HEADER in second["prompt"]
    assert f"\n    {request}" in second["prompt"]


async def test_a_turn_goes_on_in_its_session_after_a_restart(enso, jobs, plan):
    enso.configure(agent={"fallback": [SPARE]})
    at = plan.spend()
    async with enso.running():
        reply = await enso.ask("RUN: echo once >> acted")
    assert f"resets on {at:%A, %B} {at.day} at {at:%H:%M} UTC. I will go on then" in reply
    assert enso.sql(PLANS) == [("chat", to_ms(at))]
    async with enso.running():
        await jobs.tick()
        assert len(enso.calls()) == 1
        plan.reset()
        await eventually(lambda: len(jobs.said()) == 2)
    assert jobs.said()[1].endswith("interrupted.)\n\nok")
    assert_goes_on(*enso.calls(), "RUN: echo once >> acted")
    assert (enso.home.workspace("default") / "acted").read_text() == "once\n"
    assert enso.sql("SELECT count(*) FROM _enso_messages WHERE role = 'user'") == [(1,)]
    assert enso.sql(PLANS) == enso.sql("SELECT * FROM _enso_buttons") == []


@pytest.mark.slow
async def test_a_fallback_goes_first_and_then_the_limit_that_resets_first(enso, jobs, plan):
    enso.configure(agent={"fallback": [SPARE]})
    jobs.write()
    plan.spend(hours=2)
    async with enso.running():
        assert (await enso.ask("SAY: hello")).endswith("hello")
        ran = await jobs.run()
        assert (ran["status"], "sonnet" in ran["note"], enso.sql(PLANS)) == ("ok", True, [])
        sooner = to_ms(plan.spend(hours=1))
        plan.spend("sonnet", hours=3)
        await enso.ask("SAY: hello")
        await jobs.run()
    assert sorted(enso.sql(PLANS)) == [("chat", sooner), ("job", sooner)]
    assert enso.sql("SELECT count(*) FROM _enso_usage") == [(8,)]


@pytest.mark.parametrize("no", ["Cancel", "/stop", "/clear", "/retry"])
async def test_the_owner_can_say_no(enso, jobs, plan, no):
    plan.spend()
    async with enso.running():
        await enso.ask("SAY: hello")
        (enso.user_home / "limit-opus").unlink()
        if no == "Cancel":
            await plan.press(no)
        else:
            await enso.ask(no)
        if no == "/retry":
            plan.pass_time()
        await eventually(lambda: not enso.sql(PLANS))
    assert enso.sql("SELECT 1 FROM _enso_turns WHERE identity LIKE 'continuation:%'") == []


@pytest.mark.slow
async def test_a_limit_that_never_lifts_is_given_up_on(enso, jobs, plan, monkeypatch):
    monkeypatch.setattr(continuations, "MAX_IN_A_ROW", 1)
    plan.spend(hours=-1)
    async with enso.running():
        await enso.ask("SAY: hello")
        assert enso.sql(PLANS)[0][1] > to_ms(now() - timedelta(minutes=30))
        plan.pass_time()
        await eventually(lambda: len(jobs.said()) == 2)
    assert ("ends here" in jobs.said()[1], enso.sql(PLANS)) == (True, [])


async def test_an_events_run_goes_on_before_the_next_event_or_slot(enso, jobs, plan):
    job = {"prerun": "cat >> seen", "postrun": "echo $ENSO_RUN_STATUS >> seen"}
    directory = jobs.write(prompt="Read {{input}}", events="true", schedule=jobs.daily(), **job)
    plan.spend()
    async with enso.running() as env:
        for body in ("a\n", "b\n"):
            await env.db.write(events.add, events.Delivery("demo", body, "", []), Place("x", "y"))
        (notice,) = await eventually(jobs.said)
        await jobs.rewind()
        await eventually(lambda: enso.sql("SELECT 1 FROM _enso_jobs WHERE missed_slot"))
    assert ("enso runs cancel 1" in notice, jobs.statuses()) == (True, ["error"])
    async with enso.running():
        plan.reset()
        await eventually(lambda: jobs.statuses() == ["error", "ok", "ok"])
    assert_goes_on(*enso.calls()[:2], "Read")
    assert (directory / "seen").read_text().split() == ["a", "error", "ok", "b", "ok"]
    assert not any("failed" in text for text in jobs.said())


@pytest.mark.slow
async def test_a_job_has_one_plan_which_can_be_cancelled(enso, jobs, plan):
    jobs.write(postrun="true", enabled="false")
    plan.spend()
    async with enso.running():
        assert "enso runs cancel 1" in (await jobs.run())["error"]
        assert "Run 1 is waiting" in (await jobs.run())["error"]
        await enso.call("runs.cancel", kind="job", id=1)
        with pytest.raises(EnsoError, match="nothing to cancel"):
            await enso.call("runs.cancel", kind="job", id=1)
        await jobs.run()
        plan.reset()
        await eventually(lambda: jobs.statuses() == ["error"] * 3 + ["ok"])
    assert_goes_on(*enso.calls()[2:], "SAY: done")
    assert jobs.said() == []


async def test_a_plain_job_goes_on_too(enso, jobs, plan):
    jobs.write()
    at = plan.spend()
    async with enso.offline():
        assert "The run goes on then" in (await jobs.run())["error"]
    assert enso.sql(PLANS) == [("job", to_ms(at))]


def repository(enso, name):
    subprocess.run(["git", "init", "--quiet", enso.user_home / name], check=True)
    return str(enso.user_home / name)


@pytest.mark.parametrize("by_retry", [False, True])
async def test_a_turn_goes_on_in_the_repository_where_it_began(enso, jobs, plan, by_retry):
    shop, blog = repository(enso, "shop"), repository(enso, "blog")
    plan.spend()
    async with enso.running():
        await enso.ask(f"/repo {shop}")
        await enso.ask("SAY: fixed")
        await enso.ask(f"/repo {blog}")
        await enso.ask("/clear")  # That concerns the blog alone.
        (enso.user_home / "limit-opus").unlink()
        if by_retry:
            await enso.ask("/retry")
        plan.reset()
        await eventually(lambda: jobs.said()[-1].endswith("ok" if not by_retry else "fixed"))
        await enso.ask("SAY: posted")
    stopped, again, later = enso.calls()
    assert [call["cwd"] for call in (stopped, again, later)] == [shop, shop, blog]
    assert again["session"] == stopped["session"] != later["session"]


@pytest.mark.parametrize(
    "change",
    [{"bindings": {"telegram:42": "other"}}, {"transports": {"telegram": {"allowed_users": [7]}}}],
)
async def test_a_plan_ends_once_its_message_would_not_be_taken(enso, bot, plan, change):
    plan.spend()
    async with enso.running():
        await enso.call("workspaces.create", name="other")
        bot.say("SAY: done")
        await eventually(lambda: enso.sql(PLANS))
        enso.configure(**change)
        plan.reset()
        await eventually(lambda: not enso.sql("SELECT 1 FROM _enso_continuations"))
    assert enso.sql("SELECT state FROM _enso_turns") == [("failed",)]


@pytest.mark.slow
async def test_a_stage_goes_on_with_its_task_which_is_not_blocked(enso, jobs, plan):
    enso.configure(projects={"EN": {"name": "Enso", "workspace": "default", "stages": ["work"]}})
    jobs.write(schedule=None, project="EN", stage="work")
    plan.spend()
    async with enso.running():
        await jobs.tick()
        await enso.call("tasks.add", project="EN", title="Mend the fence")
        for runs in (1, 2):
            await eventually(lambda runs=runs: len(jobs.said()) == runs)
            await jobs.tick()
            assert jobs.statuses() == ["error"] * runs
            assert enso.sql("SELECT stage FROM _enso_tasks") == [("work",)]
            if runs == 1:
                plan.pass_time()
    first, second = enso.calls()
    assert first["session"] == second["session"]
    assert continuations.HEADER in second["prompt"]


async def test_a_beat_waits_for_the_reset_and_goes_on_in_its_session(enso, jobs, plan):
    at = plan.spend()
    beat = {"title": "Refund", "instructions": "Look", "completion": "Paid", "allowed_actions": "-"}
    async with enso.running():
        await enso.call("beats.create", at=now().isoformat(), **beat)
        (notice,) = await eventually(jobs.said)
        assert enso.sql("SELECT followup_at, run_failures FROM _enso_beats") == [(to_ms(at), 0)]
        plan.reset()
        await eventually(lambda: not enso.sql(PLANS))
    first, second = enso.calls()
    assert ("resets on" in notice, first["session"]) == (True, second["session"])
    assert second["prompt"].startswith(continuations.HEADER)


async def going_on(enso):
    coming = (await enso.call("today.show"))["today"]["coming"]
    return [item["name"] for item in coming if "usage limit" in item["title"]]


async def test_a_paused_or_closed_beat_is_not_said_to_go_on(enso, jobs, plan):
    plan.spend()
    beat = {"title": "Refund", "instructions": "Look", "completion": "Paid", "allowed_actions": "-"}
    async with enso.running():
        await enso.call("beats.create", at=now().isoformat(), **beat)
        await eventually(jobs.said)
        assert await going_on(enso) == ["HB-001"]
        await enso.call("beats.pause", ref="HB-001")
        assert await going_on(enso) == []
        await enso.call("beats.cancel", ref="HB-001", message="Never mind.")
        assert await going_on(enso) == []
    assert enso.sql(PLANS) == []


async def test_a_paused_job_is_said_to_go_on_only_with_a_run_by_hand(enso, jobs, plan):
    plan.spend()
    jobs.write(schedule=jobs.daily(), events="true")
    async with enso.running():
        await jobs.fire()
        assert await going_on(enso) == ["demo"]
        jobs.write(enabled="false", events="true")
        assert await going_on(enso) == []
        jobs.write("other", enabled="false", events="true")
        await jobs.run("other")
        assert await going_on(enso) == ["other"]


class NewYearsEve(Clock):
    def now(self):
        return datetime(2026, 12, 31, 14, 0, tzinfo=UTC)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("You've hit your limit · resets 3:25pm (UTC)", "2026-12-31T15:26Z"),
        ("resets 1pm (UTC)", "2027-01-01T13:01Z"),
        ("resets 2pm (UTC)", "2026-12-31T14:01Z"),
        ("resets 12am (Europe/Berlin)", "2026-12-31T23:01Z"),
        ("resets Jan 3, 9am (America/New_York)", "2027-01-03T14:01Z"),
        ("resets Jan 3 at 12:30pm (Asia/Tokyo)", "2027-01-03T03:31Z"),
        ("resets Jun 3, 9am (UTC)", None),
        ("resets Feb 30, 9am (UTC)", None),
        ("resets 9am (Middle/Earth)", None),
        ("Too many requests. Please try again in 20s.", None),
    ],
)
def test_a_reset_is_read_from_words(words, expected):
    with NewYearsEve().in_use():
        assert resets.from_words(words) == (expected and datetime.fromisoformat(expected))


def test_a_time_without_a_zone_is_the_machines():
    with NewYearsEve().in_use():
        found = resets.from_words("Upgrade, or try again at Jan 3rd, 2027 1:21\u202fPM.")
    assert found == datetime(2027, 1, 3, 13, 22).astimezone()


def test_only_a_spent_window_and_a_likely_instant_count():
    soon = int(now().timestamp()) + 60
    windows = {"primary": {"usedPercent": 100.0, "resetsAt": soon}, "credits": None}
    windows["secondary"] = {"usedPercent": 40, "resetsAt": soon + 9000}
    assert resets.from_windows(windows).timestamp() == soon
    for value in (None, "soon", 0, soon * 1000, float("nan")):
        assert resets.from_epoch(value) is None
