"""What a run is told, and how it reports."""

import pytest

from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.jobs.reporting import has_news
from enso.runs.briefing import RIGHTS_HEADER
from tests.memory.support import Memory
from tests.support.harness import eventually
from tests.tasks.shop import Shop

TELEGRAM = {"bot_token": "1:" + "a" * 35, "allowed_users": ["42"], "api_url": "http://127.0.0.1:9"}


@pytest.mark.parametrize(
    ("answer", "is_news"),
    [
        ("Rain at noon.", True),
        ("Sunny. Mail: NOTHING_TO_REPORT", True),
        ("NOTHING_TO_REPORT", False),
        (" `NOTHING_TO_REPORT`.\n", False),
        ("No new mail.\n\n**NOTHING_TO_REPORT**", False),
        ("\n", False),
    ],
)
def test_only_news_is_for_sending(answer, is_news):
    assert has_news(answer) == is_news


async def test_the_answer_is_delivered_unless_the_run_has_spoken_or_has_no_news(enso, jobs):
    async with enso.running("chat"):
        for prompt, deliver in (
            ("SAY: Rain", "true"),
            ("SAY: Recorded", None),
            ("SAY: NOTHING_TO_REPORT", "true"),
            ("RUN: enso message send Snow\nSAY: I sent it", "true"),
        ):
            jobs.write(prompt=prompt, deliver=deliver)
            assert (await jobs.run())["status"] == "ok"
        jobs.write(prompt="SAY: Unchecked", deliver="true", postrun="exit 2")
        assert (await jobs.run())["status"] == "error"
    assert jobs.said() == ["Rain", "Snow"]
    assert ["NOTHING_TO_REPORT." in call["prompt"] for call in enso.calls()[:2]] == [True, False]


async def test_a_run_that_fails_itself_is_an_error_of_which_the_owner_hears(enso, jobs):
    prompt = "RUN: enso job fail 'No forecast.'\nSAY: I could not look up the forecast"
    jobs.write(prompt=prompt, deliver="true", schedule=jobs.daily())
    async with enso.running():
        assert await jobs.fire() == "error"
        with pytest.raises(EnsoError, match="Only a job's run"):
            await enso.call("jobs.fail", {"ENSO_RUN_ID": "1"}, reason="Too late")
    assert jobs.said() == ["Job `demo` failed. No forecast.\nSee: `enso runs show 1`"]
    assert "enso job fail" in enso.calls()[0]["prompt"]


async def test_scripts_get_the_jobs_zone(enso, jobs):
    enso.configure(timezone="Asia/Tokyo")
    jobs.write(prerun='echo "ENSO_ERROR: $TZ" >&2; exit 2')
    async with enso.offline():
        assert (await jobs.run())["error"].endswith("Asia/Tokyo")


async def pin(memory, id, summary, conversation, workspace="default"):
    sources = await memory.add("So I said", conversation=conversation, workspace=workspace)
    await memory.note(id, sources, summary=summary, pinned=True, as_=workspace)


async def test_a_job_and_a_beat_are_told_the_profile_and_their_rights(enso, jobs):
    jobs.write(allow="web")
    async with enso.running():
        await pin(Memory(enso), "diet", "Allergic to shellfish", "telegram:42")
        await enso.call("authority.add", rule="host:example.org")
        await jobs.run()
        beat = {"title": "Dinner", "instructions": "Plan it", "completion": "Planned", "at": "now"}
        await enso.call("beats.create", allowed_actions="None", **beat)
        await eventually(lambda: len(enso.calls()) == 2)
    job, beat = (call["prompt"] for call in enso.calls())
    assert "Allergic to shellfish" in job
    assert "Allergic to shellfish" in beat
    assert f"{RIGHTS_HEADER}\n- web\n- host:example.org\n" in job
    assert f"{RIGHTS_HEADER}\n- host:example.org\n" in beat
    assert job.startswith("[Job demo")


async def test_a_stage_is_told_the_profile_and_that_it_may_read_its_repository(enso):
    shop = Shop(enso)
    async with enso.running():
        await pin(Memory(enso), "style", "Prefers tabs", "telegram:42")
        await shop.project(["work"])
        await shop.add()
        prompt = (await eventually(enso.calls))[0]["prompt"]
    assert "Prefers tabs" in prompt
    assert f"{RIGHTS_HEADER}\n- read:{shop.repo}\n" in prompt
    assert "enso job fail" not in prompt


async def test_private_notes_stay_out_of_work_that_others_hear(enso):
    enso.configure(transports={"telegram": TELEGRAM})
    async with enso.offline(inline=True) as env:
        memory = Memory(enso)
        await pin(memory, "a", "PRIVATE", "telegram:42")
        await pin(memory, "b", "FAMILY", "telegram:-100")
        await pin(memory, "c", "GUEST", "telegram:7", "club")
        enso.configure(workspaces={"club": {"guests": ["telegram:7"]}})

        async def told(to, workspace="default", subject="job:meals"):
            block = await env.db.read(env.parts.profile_block, workspace, subject, Place.parse(to))
            return [word for word in ("PRIVATE", "FAMILY", "GUEST") if word in block]

        assert await told("telegram:42") == ["PRIVATE", "FAMILY"]
        assert await told("telegram:-100") == ["FAMILY"]
        assert await told("telegram:7") == []
        assert await told("telegram:7", "club") == ["GUEST"]
        assert await told("telegram:42", subject="job:enso-memory") == []
        enso.configure(memory={"enabled": False})
        assert await told("telegram:42") == []


async def test_a_direct_chat_with_an_id_of_its_own_is_private(enso, slack):
    async with enso.running() as env:
        await pin(Memory(enso), "a", "PRIVATE", "terminal:default")
        slack.say("!help")
        await eventually(slack.replies)
        for chat, is_told in (("D01", True), ("C01", False)):
            whose = ("default", "job:meals", Place("slack", chat))
            assert ("PRIVATE" in await env.db.read(env.parts.profile_block, *whose)) == is_told
