import random

import pytest

from enso.core.errors import EnsoError
from enso.memory import forgetting
from enso.memory.store.index import SUMMARIES
from enso.store.schema import open_reader
from tests.memory.support import on_disk


async def remembered(enso):
    return [(m["id"], m["role"], m["text"]) for m in (await enso.call("memory.search"))["items"]]


async def test_an_exchange_is_captured_and_each_half_can_be_erased(enso):
    async with enso.running():
        await enso.ask("The code is zwqxkv\nRUN: echo jjqpfh | rev")
        await enso.ask("/new")
        reply, request = (await enso.call("tools.call", name="memory_search"))["items"]
        assert (reply["sender"], reply["text"]) == ("Enso", "hfpqjj")
        assert (request["workspace"], request["conversation"]) == ("default", "terminal:default")
        await enso.call("memory.search", query="kkvbnm code")

        await enso.call("memory.forget", id=request["id"])
        assert b"qxkv" not in on_disk(enso) and b"vbnm" not in on_disk(enso)
        assert await remembered(enso) == [(reply["id"], "assistant", "hfpqjj")]
        await enso.call("memory.forget", id=reply["id"])
        assert b"pqjj" not in on_disk(enso)


async def test_a_retried_request_is_stored_once_and_erased_with_its_notices(enso):
    async with enso.running():
        await enso.ask("zwqxkv\nFAIL: no zwqxkv here")
        await enso.ask("/retry")
        assert len(enso.calls()) == 2
        [(id, _, _)] = await remembered(enso)
        await enso.call("memory.forget", id=id)
        assert b"qxkv" not in on_disk(enso)
        assert "There is no" in await enso.ask("/retry")


@pytest.mark.parametrize("live_seconds", [0, 60])
async def test_a_send_that_quotes_a_request_is_erased_with_it(enso, live_seconds):
    enso.configure(agent={"live_seconds": live_seconds})
    request = "RUN: enso message send - < quote # zwqxkv"
    (enso.home.workspace("default") / "quote").write_text(f"You said: {request}")
    async with enso.running():
        await enso.ask("RUN: enso message send unrelated")
        await enso.ask(request)
        [id] = (id for id, _, text in await remembered(enso) if text == request)
        await enso.call("memory.forget", id=id)
    sent = enso.sql("SELECT text FROM _enso_outbox WHERE kind = 'background'")
    assert sent == [("unrelated",), ("(forgotten)",)]


async def test_what_cites_a_message_goes_with_it_and_an_import_does_not_revive_it(memory):
    ids = await memory.add("The pin is zwqxkv", "Noted", summarize=True)
    imported = (memory.enso.user_home / "import.jsonl").read_bytes()
    await memory.episode(ids, "Pin zwqxkv")
    await memory.note("zwqxkv", ids, summary="First zwqxkv")
    await memory.note("zwqxkv", ids, 1, summary="Second zwqxkv")
    await memory.note("other", ids[1:])

    assert (await memory.call("memory.forget", id=ids[0]))["summaries"] == ["E1", "N2"]
    assert (await memory.load(imported))["imported"] == 0
    assert b"qxkv" not in on_disk(memory.enso)
    assert await memory.found("", "id", kind="notes") == ["other"]
    with pytest.raises(EnsoError, match="no message 1"):
        await memory.call("memory.forget", id=ids[0])


async def test_no_shape_of_the_index_keeps_a_forgotten_word(memory):
    chance, words = random.Random(1), {}
    for batches in (1, 1, 15, 2, 14, 16, 1, 15):  # FTS5 merges by itself at 16 segments.
        for _ in range(batches):
            word = "".join(chance.choices("bcdfghjkmnpqrtvwxz", k=16))
            words[(await memory.add(word))[0]] = word
        word = words.pop(id := chance.choice(list(words)))
        await memory.call("memory.forget", id=id)
        assert word[4:].encode() not in on_disk(memory.enso)  # The index leaves out prefixes.
    assert all([await memory.found(word) == [word] for word in words.values()])


async def test_a_reader_that_holds_the_log_is_reported_and_asking_again_finishes(
    memory, monkeypatch
):
    monkeypatch.setattr(forgetting, "PATIENCE", 0)
    [id] = await memory.add("zwqxkv")
    reader = open_reader(memory.enso.home.db)
    reader.execute("BEGIN; SELECT * FROM _enso_messages").fetchall()
    with pytest.raises(EnsoError, match="still in enso.db's log"):
        await memory.call("memory.forget", id=id)
    assert await memory.found() == []
    reader.close()
    await memory.call("memory.forget", id=id)
    assert b"qxkv" not in on_disk(memory.enso)


async def test_snapshots_go_too_but_not_while_an_update_needs_them(memory):
    env = memory.enso.env
    snapshot = env.home.runtime / "operations/1/backup"
    snapshot.mkdir(parents=True)
    env.admission.close("1", seal=True)
    await forgetting.sweep(env, SUMMARIES)
    assert snapshot.exists()
    env.admission.open()
    await memory.call("memory.forget", id=(await memory.add("zwqxkv"))[0])
    assert not snapshot.exists()
