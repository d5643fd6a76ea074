"""An item is listed for as long as its cause lasts, and the phone has the owner's words."""

from datetime import timedelta

import pytest

from enso.beats import store as beats
from enso.beats.assessment import assess
from enso.core.place import Place
from enso.core.times import now, to_ms
from enso.mail.model import Account, accounts
from enso.outbox import notices
from enso.outbox import store as outbox
from enso.upkeep import expired
from tests.jobs.test_limits import Subscription
from tests.support.harness import eventually
from tests.today.test_today import listed
from tests.web.test_way_on import paste

BEAT = {"title": "Refund", "instructions": "x", "completion": "x", "allowed_actions": "x"}
CRASH = "echo 'Traceback (most recent call last):' >&2; echo 'KeyError: 1' >&2; exit 1"


async def needs(enso):
    return [(x["name"], x["state"]) for x in (await enso.call("today.show"))["today"]["needs"]]


async def test_a_job_that_will_go_on_needs_nobody_until_that_is_cancelled(enso, jobs):
    jobs.write()
    Subscription(enso).spend()
    async with enso.running():
        await jobs.run()
        assert await needs(enso) == []
        await enso.call("runs.cancel", kind="job", id=1)
        assert await needs(enso) == [("demo", "failed")]


async def test_a_crash_is_not_taken_for_having_no_work(enso, jobs):
    directory = jobs.write(prerun=CRASH)
    async with enso.offline():
        await jobs.run()
        assert await needs(enso) == [("demo", "failed")]
        (directory / "prerun.sh").write_text("exit 1")
        await jobs.run()
        assert await needs(enso) == []


async def test_a_run_that_the_budget_skips_says_so_and_makes_up_for_no_slot(enso, jobs):
    enso.configure(agent={"daily_budget_usd": 0})
    jobs.write(schedule=jobs.daily(minutes_ago=30))
    async with enso.running():
        await jobs.rewind()
        await jobs.run()
        assert await needs(enso) == [("budget", "spent"), ("demo", "missed")]
        assert "1 skipped because the budget was spent" in (await enso.call("today.show"))["text"]


async def test_the_sweep_neither_hides_a_failure_nor_brings_back_a_missed_slot(enso, jobs):
    jobs.write("yearly", prerun="exit 2")
    jobs.write("daily", prerun="exit 1", schedule=jobs.daily(minutes_ago=30))
    async with enso.running() as env:
        await jobs.rewind()
        for name in ("yearly", "yearly", "daily"):
            await jobs.run(name)
        assert await env.db.write(expired.remove_job_runs, now() + timedelta(days=1), 500) == 1
        assert await needs(enso) == [("yearly", "failed")]


async def test_only_messages_that_have_met_trouble_are_stuck(enso):
    async with enso.offline() as env:
        for place in ("terminal:default", "slack:C1", "slack:C1", "discord:7"):
            await env.db.write(outbox.add_background, Place.parse(place), "Frost", "enso")
        enso.sql("UPDATE _enso_outbox SET error = 'Nobody is there.' WHERE id < 3")
        (item,) = (await enso.call("today.show"))["today"]["needs"]
    assert item["detail"] == "2 messages cannot be delivered. Nobody is there."
    assert item["steps"][0]["command"] == "enso setup"


async def test_retry_runs_a_failed_hook_again_and_lowers_its_flag(enso, bot):
    project = {"name": "Shop", "workspace": "default", "stages": ["work"]}
    enso.configure(projects={"EN": project | {"hooks": {"after:backlog": "true"}}})
    async with enso.offline():
        await enso.call("tasks.add", project="EN", title="Menu", backlog=True)
    enso.sql("UPDATE _enso_tasks SET attention = 1")
    enso.sql("INSERT INTO _enso_task_hooks VALUES (1, 1, 'EN-001', 'x', 'false', 'failed', 3, '')")
    async with enso.running():
        await listed(bot, "/today", "Spent today")
        bot.press("Retry")
        await eventually(lambda: enso.sql("SELECT state FROM _enso_task_hooks") == [("delivered",)])
        assert await needs(enso) == []


async def test_the_phone_has_the_owners_words_and_no_housekeeping_that_is_well(enso, jobs):
    jobs.write("enso-memory", prerun="exit 1")
    jobs.write("enso-update", prerun="exit 2")
    jobs.write("brief", schedule="30 7 * * 1-5")
    async with enso.running():
        await enso.call("beats.create", at="2999-01-01", **BEAT)
        await jobs.run("enso-memory")
        await jobs.run("enso-update")
        day = await enso.ask("/today")
        assert "every weekday at 7:30, next at" in await enso.ask("/jobs")
        assert "enso-memory" in (await enso.call("today.show"))["text"]
    assert "enso-memory" not in day and day.count("enso-update") == 1
    assert "Follow-up “Refund”" in day
    assert not any(word in day.lower() for word in ("beat", "hb-", "prerun", "slot"))


async def test_background_work_shows_and_only_the_owner_gets_its_words(enso):
    async with enso.running():
        await enso.ask("/bg SLEEP: 600")
        await eventually(enso.calls)
        assert "Background work `1` “SLEEP: 600” is running" in await enso.ask("/today")
        for_agent = await enso.call("today.show", caller={"ENSO_JOB": "j"})
        assert "Background work 1 is running" in for_agent["text"]
        assert "SLEEP" not in str(for_agent)
    as_if_killed = "UPDATE _enso_turns SET state = 'running', ended_at = NULL"
    enso.sql(f"{as_if_killed} WHERE conversation LIKE '%#1'")
    async with enso.offline():
        assert await needs(enso) == [("1", "interrupted")]


async def abandoned_task(enso, jobs):
    await enso.call("tasks.projects.add", key="EN", name="Shop")
    await enso.call("tasks.add", project="EN", title="Prices")
    await enso.call("tasks.add", project="EN", title="Menu", after=["EN-1"])
    await enso.call("tasks.move", ref="EN-1", verb="drop", message="Not needed")
    return "blocked"


async def broken_job(enso, jobs):
    jobs.write(schedule="never")
    return "broken"


async def held_up_event(enso, jobs):
    jobs.write(events="true")
    sql = """
        INSERT INTO _enso_job_events (job, received_at, kind, size, body, retry_at)
        VALUES ('demo', ?1, '', 1, 'x', ?1)
    """
    enso.sql(sql, to_ms(now()))
    return "held_up"


async def paused_beat(enso, jobs):
    await enso.call("beats.create", at="2999-01-01", **BEAT)
    await enso.call("beats.pause", ref="HB-001")
    return "paused"


async def crashing_gate(enso, jobs):
    beat = await enso.call("beats.create", at=now().isoformat(), gate_script=CRASH, **BEAT)
    await enso.call("beats.resume", ref=beat["ref"])
    await assess(enso.env, await enso.env.db.read(beats.find, beat["ref"]))
    return "blind"


async def unreachable_inbox(enso, jobs):
    account = Account("a@b.example", "imaps://localhost:1", "smtps://localhost:1", "a", "wrong-one")
    accounts(enso.home).save(account.address, account)
    told = ("mail-account:a@b.example", "failing", Place("terminal", "default"), "No sign-in")
    await enso.env.db.write(notices.tell_once, *told)
    assert await needs(enso) == [], "nothing waits on it yet"
    sql = "INSERT INTO _enso_mail_cursors VALUES ('job:j', 'a@b.example', ?1, NULL, 0, ?1, 0)"
    enso.sql(sql, to_ms(now()))
    return "cut_off"


@pytest.mark.slow
@pytest.mark.parametrize(
    "arrange",
    [abandoned_task, broken_job, held_up_event, paused_beat, crashing_gate, unreachable_inbox],
)
async def test_the_last_printed_command_removes_the_cause(enso, jobs, arrange):
    async with enso.offline():
        state = await arrange(enso, jobs)
        (item,) = (await enso.call("today.show"))["today"]["needs"]
    assert item["state"] == state
    await paste(enso, item["steps"][-1]["command"])
    async with enso.offline():
        assert await needs(enso) == []
