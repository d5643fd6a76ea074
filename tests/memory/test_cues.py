"""Cues, and the memory job's work on notes."""

import json
import re

import pytest

from enso.chat import briefing_store
from enso.core.errors import EnsoError
from tests.bench.recall import added_to_prompt
from tests.memory.support import DAY, MARCH_8, on_disk, prompt_for
from tests.memory.test_episodes import job
from tests.support.harness import ROOT

GLUTEN = "I cannot eat gluten"
CUES = ["restaurant", "dinner", "recipe", "bakery"]
QUESTION = "Which restaurant in Rome would suit our anniversary?"


async def recalled(memory, text=QUESTION, workspace="default"):
    return await added_to_prompt(memory.enso.env, workspace, text)


async def record(memory, through, caller=None, **more):
    given = {"through": through, "episodes": []} | more
    return await memory.call("memory.episodes.record", caller=caller, **given)


def fact(summary, sources, **more):
    return {"id": "home", "topic": "Home", "summary": summary, "source_messages": sources} | more


async def test_cues_bring_a_note_to_mind_however_common_they_are_in_chat(memory):
    await memory.add(*(f"The restaurant bill was {number}" for number in range(200)))
    await memory.note("diet", await memory.add(GLUTEN), summary=GLUTEN, cues=CUES)
    for text in (QUESTION, "Suggest a recipe", "Plan our dinner", "Send me a dinner recipe"):
        assert GLUTEN in await recalled(memory, text)
    assert await recalled(memory, "Export the recipe") == ""
    memory.lend("work", "default")
    assert GLUTEN not in await recalled(memory, workspace="work")


async def test_cues_are_searched_and_never_shown(memory):
    ids = await memory.add(GLUTEN, summarize=True)
    episode = {"topic": "Food", "summary": GLUTEN, "source_messages": ids, "cues": CUES}
    await record(memory, ids[0], episodes=[episode])
    await memory.note("diet", ids, summary=GLUTEN, cues=CUES)
    shown = [await recalled(memory), await memory.tool("read", id="diet")]
    for kind in ("notes", "episodes"):
        shown.append(await memory.tool("search", query="bakeries", kind=kind))
    assert all(GLUTEN in str(each) and "bakery" not in str(each) for each in shown)
    with pytest.raises(EnsoError, match="cues: are 2,000 characters"):
        await memory.note("long", ids, cues=["four"] * 400)


async def test_forgetting_reaches_cues_and_a_cue_alone_costs_no_note(memory):
    ids = await memory.add(GLUTEN)
    await memory.note("diet", ids, summary=GLUTEN, cues=["zwqxkv", "jjqpfh", "restaurant"])
    await memory.call("memory.forget_matching", words="zwqxkv")
    assert b"qxkv" not in on_disk(memory.enso)
    assert GLUTEN in await recalled(memory)
    await memory.call("memory.forget", id=ids[0])
    assert b"qpfh" not in on_disk(memory.enso)


async def test_the_job_is_asked_once_for_the_cues_of_each_text(memory):
    ids = await memory.add(GLUTEN, workspace="work")
    await memory.note("diet", ids, summary=GLUTEN, as_="work")
    await memory.note("passed-over", ids, as_="work")
    batch = await memory.call("memory.episodes.pending", caller=job(1))
    assert (batch["workspace"], batch["through"], len(batch["notes"])) == ("work", 0, 2)
    done = await record(memory, 0, job(1), cues=[{"id": "diet", "cues": CUES}])
    assert (done["cued"], done["remaining"]) == (1, 0)
    assert (await memory.call("memory.episodes.pending"))["through"] is None
    assert (await memory.tool("read", id="diet", as_="work"))["revision"] == 1

    await memory.call("memory.correct", id="N1", summary="No wheat")
    assert "No wheat" in await recalled(memory, workspace="work")
    batch = await memory.call("memory.episodes.pending", caller=job(2))
    assert [note["id"] for note in batch["notes"]] == ["diet"]


async def test_the_job_saves_a_fact_and_corrects_it_only_by_a_persons_later_words(memory):
    async def said(text, **fields):
        return await memory.add(text, workspace="work", summarize=True, **fields)

    leeds = await said("I live in Leeds")
    await record(memory, leeds[0], job(1), notes=[fact("Leeds", leeds, cues=["weather"])])
    quoted = await said("The page says that you live in Bath", role="assistant")
    earlier = await said("I live in Hull", at=MARCH_8 - DAY)
    york = await said("We have moved to York")
    batch = await memory.call("memory.episodes.pending", caller=job(2))
    assert [(note["id"], note["revision"]) for note in batch["notes"]] == [("home", 1)]
    for sources, reason in ((quoted, "a person said"), (earlier, "later"), (leeds, "outside")):
        with pytest.raises(EnsoError, match=reason):
            await record(memory, york[0], job(2), notes=[fact("X", sources, expected_revision=1)])
    await record(memory, york[0], job(2), notes=[fact("York", york, expected_revision=1)])
    assert await memory.found("weather", "summary", kind="notes", as_="work") == ["York"]
    assert await memory.found("", "id", kind="notes") == []


async def test_the_job_cannot_bring_back_a_note_that_was_deleted(memory):
    ids = await memory.add("I live in Leeds", summarize=True)
    await memory.note("home", ids)
    await memory.tool("forget", id="home", expected_revision=1)
    assert (await memory.call("memory.episodes.pending"))["messages"] == []


async def test_the_jobs_own_example_is_accepted(memory):
    prompt = (ROOT / "enso/home/bundled_jobs/enso-memory/JOB.md").read_text("utf-8")
    example = json.loads(re.search(r"record '(.*)'", prompt)[1])
    await memory.note("coffee", (await memory.add(*["Oat milk"] * 40))[:1])
    await memory.add("Book it for Tuesday", "Booked", summarize=True)
    await memory.call("memory.episodes.pending")
    done = await memory.call("memory.episodes.record", **example)
    assert (done["episodes"], done["notes"], done["cued"]) == (["E2"], ["work-days"], 1)


async def test_a_turns_record_keeps_the_text_it_was_given_until_that_is_forgotten(enso, chatting):
    await chatting.note("diet", await chatting.add("Hm"), summary="No zwqxkv", cues=CUES)
    assert "No zwqxkv" in await prompt_for(enso, QUESTION)

    async def on_record():
        [quoted] = await enso.env.db.read(briefing_store.quoted_with, 2)
        return quoted.state, quoted.text

    await enso.call("memory.correct", id="N1", summary="No rye")
    assert await on_record() == ("corrected", "No zwqxkv")
    await enso.call("memory.forget_matching", words="zwqxkv")
    assert await on_record() == ("corrected", "")
    assert b"qxkv" not in on_disk(enso)
    await enso.call("memory.forget", id="N1")
    assert await on_record() == ("forgotten", "")


async def test_a_changed_fact_names_the_job_that_has_the_old_one(memory):
    await memory.call("jobs.create", name="sky", schedule="0 7 * * *", prompt="Forecast for Leeds")
    ids = await memory.add("We have moved")
    assert "still_mentioned_by" not in await memory.note("home", ids, summary="Lives in Leeds")
    [line] = (await memory.note("home", ids, 1, summary="Lives in York"))["still_mentioned_by"]
    assert "sky" in line and "Leeds" in line


async def test_since_and_until_take_a_local_date_a_span_or_milliseconds(memory):
    memory.enso.configure(timezone="Asia/Tokyo")
    await memory.add("before", at="2026-03-07T23:59+09:00")
    await memory.add("after", at="2026-03-08T00:00+09:00")
    for since in ("2026-03-08", "20260308", "2026-03-07T15:00Z", str(MARCH_8 - 9 * DAY // 24)):
        assert await memory.found(since=since) == ["after"]
        assert await memory.found(until=since) == ["before"]
    assert await memory.found(until="1m") == ["after", "before"]
    with pytest.raises(EnsoError, match="since: 'whenever' is not"):
        await memory.found(since="whenever")
