import pytest

from enso.core.errors import EnsoError
from tests.memory.support import MARCH_8, inside, on_disk


async def test_a_note_is_saved_revised_read_and_forgotten_by_revision(memory):
    first, second = await memory.add("I take oat milk", "No sugar")
    assert await memory.note("coffee", [first]) == {"id": "coffee", "revision": 1}
    for stale in (0, 2):
        with pytest.raises(EnsoError, match="at revision 1"):
            await memory.note("coffee", [first], stale)
    await memory.note("coffee", [second, first, first], 1, "Unsweetened zwqxk")

    note = await memory.tool("read", id="coffee")
    assert (note["revision"], note["source_messages"]) == (2, [first, second])
    assert [message["text"] for message in note["messages"]] == ["I take oat milk", "No sugar"]
    assert await memory.found("unsweetened", "id", kind="notes") == ["coffee"]
    assert await memory.found("summary", "id", kind="notes") == []

    with pytest.raises(EnsoError, match="at revision 2"):
        await memory.tool("forget", id="coffee", expected_revision=1)
    await memory.tool("forget", id="coffee", expected_revision=2)
    with pytest.raises(EnsoError, match="not found"):
        await memory.tool("read", id="coffee")
    assert b"wqxk" not in on_disk(memory.enso)
    assert len(await memory.found()) == 2
    assert (await memory.note("coffee", [first]))["revision"] == 1


async def test_a_notes_limits_are_exact(memory):
    ids = await memory.add(*"m" * 33)
    await memory.note("i" * 128, ids[:32], topic="t" * 120, summary="語" * 4000)
    [foreign] = await memory.add("theirs", workspace="work")
    for change, complaint in [
        ({"id": "i" * 129}, "id: is 129"),
        ({"id": " "}, "id: is empty"),
        ({"topic": "t" * 121}, "topic: is 121"),
        ({"summary": "s" * 4001}, "summary: is 4,001"),
        ({"sources": []}, "1 to 32"),
        ({"sources": ids}, "1 to 32"),
        ({"sources": [ids[0], foreign]}, f"no message {foreign}"),
        ({"sources": [9999]}, "no message 9999"),
        ({"revision": 3}, "does not exist"),
        ({"id": "i" * 128, "revision": None}, "revision 1"),
    ]:
        with pytest.raises(EnsoError, match=complaint):
            await memory.note(**{"id": "new", "sources": ids[:1]} | change)


async def test_dates_filter_notes_by_their_sources_and_notes_page(memory):
    ids = await memory.add("source", at=MARCH_8)
    for name in "abc":
        await memory.note(name, ids)
    assert await memory.found("", "id", kind="notes", day="2026-03-09") == []
    for query in ("", "summary"):
        args = {"kind": "notes", "query": query, "day": "2026-03-08", "limit": 2}
        first = await memory.tool("search", **args)
        rest = await memory.tool("search", **args, before=first["next_cursor"])
        assert [note["id"] for note in first["items"] + rest["items"]] == ["c", "b", "a"]


async def test_a_note_on_a_lent_message_comes_and_goes_with_the_loan(memory):
    ids = await memory.add("lent")
    memory.lend("work", "default")
    await memory.note("n", ids, as_="work")
    assert await memory.found("", "id", kind="notes") == []
    with pytest.raises(EnsoError, match="only lent"):
        await memory.call("memory.forget", caller=inside("work"), id=ids[0])
    memory.lend("work")
    with pytest.raises(EnsoError, match="no longer see"):
        await memory.tool("read", as_="work", id="n")
    memory.lend("work", "default")
    assert (await memory.tool("read", as_="work", id="n"))["revision"] == 1


async def test_turning_memory_off_refuses_agents_at_once_but_not_the_operator(memory):
    ids = await memory.add("kept", summarize=True)
    memory.enso.configure(memory={"enabled": False})
    for refused in (
        lambda: memory.found(),
        lambda: memory.note("n", ids),
        lambda: memory.tool("read", id="n"),
        lambda: memory.tool("forget", id="n", expected_revision=1),
        lambda: memory.call("memory.search", caller=inside("default")),
    ):
        with pytest.raises(EnsoError, match="turned off"):
            await refused()
    names = [tool["name"] for tool in await memory.call("tools.list")]
    assert names == ["beat_create", "job_create", "message_send", "reminder_create"]
    assert (await memory.call("memory.episodes.pending"))["messages"] == []
    assert len((await memory.call("memory.search"))["items"]) == 1


async def test_only_the_operator_may_name_another_principal(memory):
    await memory.add("theirs", workspace="work")
    search = {"name": "memory_search", "principal": "work"}
    assert len((await memory.call("tools.call", **search))["items"]) == 1
    for caller in (inside("default"), {"ENSO_JOB": "j"}, {"ENSO_BEAT": "HB-001"}):
        with pytest.raises(EnsoError, match="cannot act as"):
            await memory.call("tools.call", caller=caller, **search)
    with pytest.raises(EnsoError, match="no workspace named wrok"):
        await memory.call("tools.call", name="memory_search", principal="wrok")
