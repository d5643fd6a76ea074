import pytest

from enso.core.errors import EnsoError
from enso.jobs.bundled import install_bundled_jobs
from enso.memory.episodes import BATCH_CHARACTERS
from tests.memory.support import inside


def job(run):
    return {"ENSO_WORKSPACE": "default", "ENSO_JOB": "enso-memory", "ENSO_RUN_ID": str(run)}


async def pending(memory, **args):
    batch = await memory.call("memory.episodes.pending", **args)
    return batch["workspace"], [message["id"] for message in batch["messages"]]


async def test_each_exchange_is_handled_once_and_only_with_true_citations(memory):
    [old] = await memory.add("imported history")
    ids = await memory.add("Book the boiler", "Booked", summarize=True)
    assert await pending(memory) == ("default", ids)
    [late] = await memory.add("arrived meanwhile", summarize=True)

    for wrong in (old, late, 999):
        with pytest.raises(EnsoError, match="outside this batch"):
            await memory.episode([ids[0], wrong], through=ids[1])
    done = await memory.episode(ids, "The boiler is booked")
    assert (done["episodes"], done["handled"], done["remaining"]) == (["E1"], 2, 1)
    with pytest.raises(EnsoError, match="recorded already"):
        await memory.episode(ids)
    assert await memory.found("boilers", "source_messages", kind="episodes") == [ids]

    await memory.call("memory.episodes.record", through=late, episodes=[])
    assert await pending(memory) == (None, [])


async def test_the_job_serves_every_workspace_but_one_per_run(memory):
    work = await memory.add("first", workspace="work", summarize=True)
    club = await memory.add("second", workspace="club", summarize=True)
    assert await pending(memory, caller=inside("default")) == ("default", [])
    with pytest.raises(EnsoError, match="only summarize default"):
        await pending(memory, caller=inside("default"), workspace="work")

    assert await pending(memory, caller=job(1)) == ("work", work)
    await memory.episode(work, caller=job(1))
    assert await pending(memory, caller=job(1)) == ("work", [])
    with pytest.raises(EnsoError, match="not in the pending batch"):
        await memory.episode(club, caller=job(1))
    assert await pending(memory, caller=job(2)) == ("club", club)
    assert await memory.found("", "id", kind="episodes", as_="work") == ["E1"]
    assert await memory.found("", "id", kind="episodes") == []


async def test_a_batch_is_bounded_and_keeps_a_request_with_its_reply(memory):
    await memory.add(*["x" * 50_000] * 8, summarize=True)
    await memory.add("its reply", "another", role="assistant", summarize=True)
    batch = await memory.call("memory.episodes.pending")
    assert (batch["messages"][-1]["text"], batch["remaining"]) == ("its reply", 1)
    assert sum(len(message["text"]) for message in batch["messages"]) < BATCH_CHARACTERS + 100


async def test_an_episode_can_be_corrected_and_a_message_cannot(memory):
    ids = await memory.add("Tuesday it is", summarize=True)
    await memory.episode(ids, "They meet on Monday")
    await memory.call("memory.correct", id="e1", summary="They meet on Tuesday")
    assert await memory.found("monday", "id", kind="episodes") == []
    shown = await memory.call("memory.show", id="E1")
    assert (shown["summary"], shown["revision"]) == ("They meet on Tuesday", 2)
    assert shown["messages"][0]["text"] == "Tuesday it is"
    with pytest.raises(EnsoError, match="not changed"):
        await memory.call("memory.correct", id=ids[0], summary="Wednesday")


async def test_the_bundled_job_starts_its_agent_only_for_new_exchanges(enso):
    async with enso.running() as env:
        install_bundled_jobs(enso.home, env.config)
        assert (await enso.call("jobs.run", name="enso-memory"))["status"] == "no_work"
        assert enso.calls() == []
        await enso.ask("The zwqxk is in the shed")
        assert (await enso.call("jobs.run", name="enso-memory"))["status"] == "ok"
        assert "enso memory record" in enso.calls()[-1]["prompt"]
        await enso.call("memory.episodes.record", through=2, episodes=[])
        assert (await enso.call("jobs.run", name="enso-memory"))["status"] == "no_work"
