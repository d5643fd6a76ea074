"""No event is thrown away or run twice, whatever makes its run fail."""

import re
from datetime import timedelta

import apsw
import pytest
from attrs import evolve

from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.core.times import now, to_ms
from enso.engine.callers import CallingAgent
from enso.jobs import events
from enso.operations import Caller, perform
from enso.store.schema import migrations
from enso.upkeep import expired
from tests.jobs.test_limits import Subscription
from tests.support.harness import eventually

# It finds work only the first time that it sees an event.
USES_UP = 'body=$(cat); grep -qx "$body" seen && exit 1; echo "$body" | tee -a seen'
FAILS = "echo ENSO_ERROR: no feed >&2; exit 2"


class Queue:
    def __init__(self, enso, jobs):
        self.enso, self.jobs = enso, jobs

    def write(self, orders="SAY: done", **job):
        job = {"schedule": None, "events": "true", "prerun": USES_UP} | job
        self.directory = self.jobs.write(prompt=f"{orders}\nFound <{{{{prerun_output}}}}>", **job)

    async def add(self, *bodies):
        def add_all(db):
            for body in bodies:
                events.add(db, events.Delivery("demo", body, "", []), Place("x", "y"))

        await self.enso.env.db.write(add_all)

    async def runs(self, *statuses):
        await eventually(lambda: self.jobs.statuses() == list(statuses))
        await eventually(lambda: not self.enso.env.admission.accepted)

    async def states(self):
        found = await self.enso.call("jobs.events.list")
        return {event["opening"]: event["state"] for event in found}

    async def needs(self):
        needs = (await self.enso.call("today.show"))["today"]["needs"]
        return [item["state"] for item in needs]

    async def pass_time(self):
        self.enso.sql("UPDATE _enso_job_events SET retry_at = 1 WHERE retry_at")
        await self.jobs.tick()

    async def press(self, label):
        sql = "SELECT data FROM _enso_buttons WHERE action ->> 'label' = ?"
        ((data,),) = self.enso.sql(sql, label)
        await self.enso.call("chat.press", workspace="default", data=data)

    def given_to_agent(self):
        return [re.search("Found <(.*)>", call["prompt"])[1] for call in self.enso.calls()]


@pytest.fixture
def queue(enso, jobs):
    return Queue(enso, jobs)


@pytest.mark.parametrize(
    "words",
    [
        "API Error: 529 Overloaded",
        pytest.param("Not logged in", marks=pytest.mark.slow),
        pytest.param("Too many requests", marks=pytest.mark.slow),
    ],
)
async def test_events_wait_in_order_for_a_provider_that_could_not_act(enso, jobs, queue, words):
    postrun = "echo $ENSO_RUN_STATUS >> checked"
    queue.write(f"FAIL: {words}", postrun=postrun)
    async with enso.running():
        await queue.add("a", "b")
        await queue.runs("error")
        assert await queue.states() == {"a": "waiting", "b": "waiting"}
        assert await queue.needs() == ["held_up"]
        ((retry_at,),) = enso.sql("SELECT retry_at FROM _enso_job_events WHERE id = 1")
        assert retry_at < to_ms(now() + timedelta(minutes=1))
        await queue.pass_time()
        await queue.runs("error", "error")
    queue.write(postrun=postrun)
    async with enso.running():
        await enso.call("jobs.events.rerun", name="demo", ids=[1])
        await queue.runs("error", "error", "ok", "ok")
        assert (await queue.states(), await queue.needs()) == ({}, [])
        assert (await enso.call("jobs.runs.show", id=1))["event"]["body"] == "a"
    assert queue.given_to_agent() == ["a", "a", "a", "b"]
    assert (queue.directory / "checked").read_text().split() == ["ok", "ok"]
    waits, recovered = jobs.said()
    assert ("events wait in order" in waits, "has recovered" in recovered) == (True, True)


async def test_an_event_is_tried_again_by_itself_until_its_cli_is_there(enso, queue, monkeypatch):
    monkeypatch.setattr(events, "FIRST_RETRY", timedelta(milliseconds=20))
    program = enso.user_home / "bin/claude"
    hidden = program.rename(program.with_name("hidden"))
    queue.write()
    async with enso.running():
        await queue.add("a")
        await eventually(lambda: queue.jobs.statuses()[:2] == ["error", "error"])
        hidden.rename(program)
        await eventually(lambda: queue.jobs.statuses()[-1] == "ok")
    assert queue.given_to_agent() == ["a"]


async def test_an_event_that_may_have_acted_steps_aside_until_it_is_rerun(enso, jobs, queue):
    queue.write("RUN: true\nFAIL: API Error: 529 Overloaded")
    async with enso.running():
        await queue.add("a")
        await queue.runs("error")
        queue.write()
        await queue.add("b")
        await queue.runs("error", "ok")
        assert (await queue.states(), await queue.needs()) == ({"a": "failed"}, ["failed_events"])
        await queue.press("Rerun")
        await queue.runs("error", "ok", "ok")
        assert (await queue.states(), await queue.needs()) == ({}, [])
        with pytest.raises(EnsoError, match="no event 1 that has failed"):
            await enso.call("jobs.events.rerun", name="demo", ids=[1])
    assert queue.given_to_agent() == ["a", "b", "a"]
    assert not any("recovered" in text for text in jobs.said())


@pytest.mark.parametrize("prerun", [FAILS, "echo 'Traceback (most recent call last):' >&2; exit 1"])
async def test_failed_events_are_counted_and_outlast_the_sweep(enso, jobs, queue, prerun):
    queue.write(prerun=prerun)
    async with enso.running() as env:
        await queue.add(*"abc")
        await eventually(lambda: len(jobs.said()) == 2)
        assert ["1 failed event " in jobs.said()[0], "3 failed events" in jobs.said()[1]] == [1, 1]
        await queue.add("d")  # It fails unannounced, so the button must leave it alone.
        await eventually(lambda: enso.sql("SELECT 1 FROM _enso_runs WHERE id = 4 AND ended_at"))
        assert await env.db.write(expired.remove_job_runs, now() + timedelta(days=1), 1) == 0
        await queue.press("Dismiss")
        await eventually(lambda: not enso.sql("SELECT 1 FROM _enso_buttons"))
        queue.write(enabled="false")
        assert (await queue.states(), await queue.needs()) == ({"d": "failed"}, ["failed_events"])
        assert await env.db.write(expired.remove_job_runs, now() + timedelta(days=1), 1) == 3
    assert enso.sql("SELECT body FROM _enso_job_events") == [("d",)]


async def test_a_job_has_not_recovered_while_failed_events_remain(enso, jobs, queue):
    queue.write(prerun=f'[ "$(cat)" = good ] && exit 1; {FAILS}', schedule=jobs.daily())
    async with enso.running():
        await jobs.fire()
        await queue.add("bad", "worse", "good")
        await queue.runs(*["prerun_error"] * 3, "no_work")
    counted, works = jobs.said()[2:]
    assert "keeps 2 failed events" in counted
    assert "still has 2 failed events, though its check works again" in works


async def test_a_rerun_that_fails_in_the_same_way_is_told(enso, jobs, queue):
    queue.write(prerun=FAILS)
    async with enso.running():
        await queue.add("a")
        await queue.runs("prerun_error")
        await enso.call("jobs.events.rerun", name="demo", all=True)
        await queue.runs("prerun_error", "prerun_error")
    assert ["no feed" in text for text in jobs.said()] == [True, True]


async def test_an_event_follows_its_plan_through_an_outage(enso, jobs, queue):
    subscription = Subscription(enso)
    subscription.spend()
    queue.write("RUN: echo once >> acted")
    async with enso.running():
        await queue.add("a")
        await queue.runs("error")
        assert (await queue.states(), await queue.needs()) == ({"a": "going_on"}, [])
        with pytest.raises(EnsoError, match="goes on by itself"):
            await enso.call("jobs.events.rerun", name="demo", ids=[1])
        (enso.user_home / "limit-opus").write_text("\nFAIL: API Error: 529 Overloaded\n")
        subscription.pass_time()
        await queue.runs("error", "error")
        assert await queue.states() == {"a": "going_on"}
        subscription.reset()
        await queue.runs("error", "error", "ok")
        assert await queue.states() == {}
    assert len({call["session"] for call in enso.calls()}) == 1
    assert (enso.home.workspace("default") / "acted").read_text() == "once\n"


async def test_an_event_whose_plan_is_cancelled_stays(enso, queue):
    Subscription(enso).spend()
    queue.write()
    async with enso.running():
        await queue.add("a")
        await queue.runs("error")
        await enso.call("runs.cancel", kind="job", id=1)
        assert await queue.states() == {"a": "failed"}


async def test_a_replay_settles_an_event_unless_its_prerun_has_used_it_up(enso, queue):
    queue.write("FAIL: no")
    async with enso.running():
        await queue.add("a")
        await queue.runs("error")
        queue.write()
        assert (await queue.jobs.run(input="a\n"))["status"] == "no_work"
        assert await queue.states() == {"a": "failed"}
        queue.write(prerun="cat")
        assert (await queue.jobs.run(input="a\n"))["status"] == "ok"
        assert await queue.states() == {}


async def test_an_agent_needs_consent_to_rerun_or_dismiss(enso, queue):
    queue.write()
    async with enso.offline() as env:
        await queue.add("a")
        as_agent = evolve(env, caller=Caller({}, CallingAgent({})))
        for verb in ("rerun", "dismiss"):
            with pytest.raises(EnsoError, match="needs the owner's consent"):
                await perform(f"jobs.events.{verb}", {"name": "demo", "ids": [1]}, as_agent)
        await enso.call("jobs.events.dismiss", name="demo", ids=[1])
        assert await queue.states() == {}


def test_events_that_failed_in_an_earlier_release_are_kept():
    db = apsw.Connection(":memory:")
    scripts = {number: path.read_text() for number, path in migrations().items()}
    for number in filter(lambda number: number < 13, scripts):
        db.execute(scripts[number]).fetchall()
    endings = {
        "done": ("ok", "", ""),
        "quiet": ("no_work", "", ""),
        "went on": ("error", "The run goes on then, unless you run it.", ""),
        "crashed": ("no_work", "", "The prerun exited 1 with a Python traceback: KeyError"),
        "failed": ("error", "HTTP 529", ""),
    }
    for body, ending in endings.items():
        db.execute(
            """
            INSERT INTO _enso_runs (job, workspace, trigger, owner, started_at, ended_at, late,
                                    status, error, note)
            VALUES ('demo', 'default', 'event', '', 1, 2, 0, ?, ?, ?);
            INSERT INTO _enso_job_events (job, run_id, received_at, kind, size, body)
            VALUES ('demo', last_insert_rowid(), 1, '', 1, ?)
            """,
            (*ending, body),
        )
    db.execute(scripts[13]).fetchall()
    kept = [(event.opening, event.state, event.last_run) for event in events.unsettled(db, None)]
    assert kept == [("crashed", "failed", 4), ("failed", "failed", 5)]


@pytest.mark.slow
async def test_the_commands_that_the_owner_is_shown(enso, queue):
    queue.write(prerun=FAILS)
    async with enso.running():
        await queue.add("one\r\n\x1b[1mline", "two", "three")
        await queue.runs(*["prerun_error"] * 3)
    queue.write()
    assert "events, 3 failed" in enso.cli("job", "list").stdout
    assert "enso job rerun demo --all" in enso.cli("today").stdout
    body = enso.cli("runs", "show", 1, "--input").stdout
    enso.cli("job", "run", "demo", "--input", "-", input=body)
    assert "or --all" in enso.cli("job", "dismiss", "demo", code=1).stderr
    enso.cli("job", "dismiss", "demo", 2)
    assert "enso serve" in enso.cli("job", "rerun", "demo", "--all").stdout
    assert re.findall(r"(?m)^(\d) +demo +(\w+)", enso.cli("job", "events").stdout) == [
        ("3", "waiting")
    ]
