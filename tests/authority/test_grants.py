"""Asking once: Always, typed answers, and work that nobody is watching."""

import json

import pytest
import trio

from enso.core.errors import EnsoError
from tests.support.harness import eventually

COUNT = "python3 count.py"


def write_count(enso):
    (enso.home.workspace("default") / "count.py").write_text("print(6 * 7)")


async def test_always_outlives_a_new_session_and_a_restart_and_covers_no_more(enso, owner):
    write_count(enso)
    async with enso.running():
        assert await owner.ask(f"ASK: {COUNT}", "Always") == "42"
        await owner.ask("/new")
        assert await owner.ask(f"ASK: {COUNT}") == "42"
    async with enso.running():
        assert await owner.ask(f"ASK: {COUNT}") == "42"
        assert len(owner.questions()) == 1
        assert await owner.ask(f"ASK: {COUNT}; touch ../other", "Deny") == "denied"
        assert not (enso.home.workspaces / "other").exists()

        (grant,) = await enso.call("authority.list")
        assert f"{grant['id']}: run {COUNT}, for the workspace" in await owner.ask("/grants")
        assert "Revoked" in await owner.ask(f"/grants revoke {grant['id']}")
        assert await owner.ask(f"ASK: {COUNT}", "Deny") == "denied"


async def test_a_typed_word_answers_the_open_question_and_starts_no_turn(enso, owner):
    async with enso.running():
        for word, command, reply in (
            ("No.", "echo one", "denied"),
            ("YES", "echo two", "two"),
            ("always", "echo three", "three"),
        ):
            sent = owner.say(f"ASK: {command}")
            await owner.question()
            owner.say(word)
            assert await owner.reply_to(sent) == reply
        assert [grant["rule"] for grant in await enso.call("authority.list")] == [
            "shell:echo three"
        ]
        assert len(enso.calls()) == 3
        assert await owner.ask("yes") == "ok"  # With no question open, it is a message.


def test_grants_are_managed_from_the_command_line(enso):
    added = enso.json("grant", "add", "Shell: make test")
    assert (added["rule"], added["scope"]) == ("shell:make test", "workspace:default")
    assert enso.json("grant", "list") == [added]
    assert "not a rule" in enso.cli("grant", "add", "shell:a; b", code=1).stderr
    enso.cli("grant", "revoke", added["id"])
    assert enso.sql("SELECT * FROM _enso_grants") == []


async def create_job(enso, prompt, **more):
    await enso.call("jobs.create", name="brief", schedule="@yearly", prompt=prompt, **more)


async def run_job(enso, owner=None, answer=None):
    async with trio.open_nursery() as nursery:
        if answer:
            nursery.start_soon(owner.answer, answer)
        run = await enso.call("jobs.run", name="brief")
    return await enso.call("jobs.runs.show", id=run["run_id"])


def notices(enso):
    return [text for (text,) in enso.sql("SELECT text FROM _enso_outbox WHERE kind = 'background'")]


async def test_a_job_asks_at_its_notify_by_name_and_always_is_for_that_job(enso, owner):
    async with enso.running():
        await create_job(enso, "ASK: echo sunny")
        first = await run_job(enso, owner, "Always")
        second = await run_job(enso)
        (grant,) = await enso.call("authority.list")
    assert [(run["output"], run["refused"]) for run in (first, second)] == [("sunny", [])] * 2
    (question,) = owner.questions()
    assert question.startswith("Job brief asks: Run this command?")
    assert grant["scope"] == "job:brief"


async def test_silence_is_recorded_and_told_once_with_a_command_that_works(enso, owner):
    enso.configure(agent={"approval_timeout": 1})
    async with enso.running():
        await create_job(enso, "ASK: echo sunny", timeout=60)
        runs = [await run_job(enso), await run_job(enso)]
        assert [each["reason"] for run in runs for each in run["refused"]] == ["unanswered"] * 2
        (notice,) = notices(enso)
        (command,) = runs[0]["refused"][0]["allow_with"]
        assert "got no answer in time" in notice and command in notice
        await enso.call("jobs.create", **run_as_prerun(command))
        await enso.call("jobs.run", name="owner")
        assert (await run_job(enso))["output"] == "sunny"


def run_as_prerun(command):
    """A job whose script runs the command in a shell, as the owner would."""
    script = f"{command}; exit 1"
    return {"name": "owner", "schedule": "@yearly", "prompt": "p", "prerun_script": script}


async def test_an_allow_list_answers_for_the_owner_and_the_rest_is_refused(enso):
    async with enso.running():
        await create_job(enso, "ASK: touch made\nASK: echo sunny today", allow=["shell:echo sunny"])
        run = await run_job(enso)
    assert run["output"] == "sunny today"
    assert [(each["call"], each["reason"]) for each in run["refused"]] == [
        ("touch made", "unasked")
    ]


async def test_without_approvals_a_job_is_refused_and_nobody_is_asked(enso):
    enso.configure(agent={"approvals": False})
    async with enso.running():
        await create_job(enso, "ASK: curl example.org")
        ran = await run_job(enso)
    assert (ran["output"], ran["refused"][0]["reason"]) == ("denied", "unasked")


async def test_a_beat_asks_by_its_reference_for_what_its_allow_list_lacks(enso, owner):
    beat = dict.fromkeys(("title", "completion", "allowed_actions"), "x")
    beat["instructions"] = "ASK: touch allowed\nASK: mkdir asked"
    async with enso.running() as env:
        made = await enso.call(
            "beats.create", **beat, at=env.clock.now().isoformat(), allow=["shell:touch"]
        )
        assert made["ref"] in await owner.answer("Deny")
        (refused,) = await eventually(
            lambda: enso.sql("SELECT refused FROM _enso_runs WHERE refused != '[]'")
        )
    assert [each["call"] for each in json.loads(refused[0])] == ["mkdir asked"]
    assert (enso.home.workspace("default") / "allowed").exists()


async def test_no_grant_waits_for_a_beat_that_is_yet_to_be_made(enso):
    async with enso.offline():
        with pytest.raises(EnsoError, match="There is no beat HB-001"):
            await enso.call("authority.add", rule="web", beat="HB-001")
        await enso.call("beats.remind", text="Stretch", schedule="@daily")
        assert (await enso.call("authority.add", rule="web", beat="hb1"))["scope"] == "beat:HB-001"
