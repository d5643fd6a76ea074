import io
import json
import shutil
import tracemalloc

import apsw
import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.core.errors import EnsoError
from enso.core.redact import keep_secret
from enso.memory.history import records
from enso.memory.history.export import Export
from enso.memory.history.files import File
from enso.memory.history.openclaw_storage import zstd
from tests.memory.exports import EXPORTS, SAID, TIMES, chatgpt_conversation, claude_code
from tests.memory.support import inside


@pytest.fixture
def save(tmp_path):
    def write(name, text):
        path = tmp_path / "export" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    return write


async def load(memory, path, source="chatgpt", **more):
    operation = "memory.transfer.import_history"
    return await memory.call(operation, path=str(path), source=source, **more)


def texts(path, source):
    return [said.text for each in Export(path, source, "default").read() for said in each]


@pytest.mark.parametrize("source", EXPORTS)
async def test_an_export_gives_what_was_said_once_however_it_is_packed(
    memory, save, tmp_path, source
):
    name, text = EXPORTS[source]
    file = save(name, text)
    save("user.json", '{"email": "dana@example.org"}')
    folder = tmp_path / "export"
    done = await load(memory, shutil.make_archive(tmp_path / "all", "zip", folder), source)
    assert (done["imported"], done["conversations"], done["warnings"]) == (3, 1, [])
    stored = memory.enso.sql("SELECT text, at, role FROM _enso_messages ORDER BY id")
    assert stored == list(zip(SAID, TIMES, ["user", "assistant", "user"], strict=True))
    assert SAID[0] in await memory.found("leeds")
    assert await memory.found("leeds", as_="work") == []
    assert (await memory.call("memory.episodes.pending"))["messages"] == []

    resaved = save("Copy.txt", "\ufeff" + text.replace("\n", "\r\n\r\n"))
    for path in (folder, file, resaved, shutil.make_archive(tmp_path / "all", "gztar", folder)):
        done = await load(memory, path, source)
        assert (done["imported"], done["skipped"], done["warnings"]) == (0, 3, [])


async def test_a_later_export_adds_only_what_is_new_and_brings_back_nothing_forgotten(memory, save):
    await load(memory, save(*EXPORTS["chatgpt"]))
    await memory.call("memory.forget", id="1")
    fork = chatgpt_conversation("fork", [*SAID[:2], "And back again"])
    later = save("conversations.json", json.dumps([chatgpt_conversation(), fork]))
    assert (await load(memory, later))["imported"] == 1
    assert sorted(await memory.found()) == sorted(["And back again", *SAID[1:]])


async def test_it_goes_to_the_named_workspace_and_is_summarized_only_if_asked(memory, save):
    await load(memory, save(*EXPORTS["chatgpt"]), workspace="work", summarize=True)
    batch = await memory.call("memory.episodes.pending")
    assert (batch["workspace"], len(batch["messages"])) == ("work", 3)


async def test_an_agent_cannot_import_into_another_workspace(memory):
    file = memory.enso.home.workspaces / "work/conversations.json"
    file.write_text(EXPORTS["chatgpt"][1])
    with pytest.raises(EnsoError, match="only import into work"):
        await load(memory, file, workspace="club", caller=inside("work"))


@pytest.mark.parametrize("source", EXPORTS)
def test_a_wrong_file_gets_what_was_expected_and_what_it_seems_to_be(save, source):
    for other in EXPORTS.keys() - {source}:
        with pytest.raises(EnsoError, match="Expected") as refusal:
            texts(save("file", EXPORTS[other][1]), source)
        assert refusal.value.hint.endswith(f"--from {other}")
    for text in ("", "<html>", "[]", "[1, null]", '{"a": 1}'):
        with pytest.raises(EnsoError, match="Expected"):
            texts(save("file", text), source)


async def test_a_download_that_was_cut_short_imports_nothing(memory, save, tmp_path):
    file = save("conversations.json", json.dumps([chatgpt_conversation()] * 200)[:-50])
    archive = tmp_path / "all.zip"
    shutil.make_archive(tmp_path / "all", "zip", file.parent)
    archive.write_bytes(archive.read_bytes()[:-50])
    for path in (file, archive):
        with pytest.raises(EnsoError, match="damaged or incomplete"):
            await load(memory, path)
    assert await memory.found() == []


async def test_a_line_still_being_written_and_ensos_own_sessions_are_left_out(memory, save):
    save("a.jsonl", claude_code("[Chat origin — written by Enso for this turn]\nA secret"))
    file = save("b.jsonl", claude_code() + '{"type": "us')
    done = await load(memory, file.parent, "claude-code")
    assert sorted(await memory.found()) == sorted(SAID)
    assert done["warnings"] == [
        "Left out 1 conversation that Enso itself ran.",
        "Left out 1 record of b.jsonl: not whole JSON.",
    ]


def test_half_an_emoji_is_replaced_and_a_token_is_hidden(save):
    token = "a-token-that-enso-was-given"
    keep_secret(token)
    conversation = chatgpt_conversation(said=["cut \ud83d", f"Use {token}", "ok"])
    cut, secret, _ = texts(save("c.json", json.dumps([conversation])), "chatgpt")
    assert cut == "cut \ufffd"
    assert secret.startswith("Use ") and token not in secret


def test_openclaws_database_is_read_with_its_compressed_events(tmp_path):
    db = apsw.Connection(str(tmp_path / "openclaw-agent.sqlite"))
    db.pragma("journal_mode", "wal")
    db.execute("CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd)")
    for seq, line in enumerate(EXPORTS["openclaw"][1].splitlines()):
        event = (None, zstd.compress(line.encode())) if seq % 2 else (line, None)
        db.execute("INSERT INTO transcript_events VALUES ('c1', ?, ?, ?)", (seq, *event))
    assert texts(tmp_path, "openclaw") == SAID
    db.close()


TEXTS = st.text('a "\\\n[]{},é🙂', max_size=30)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=5,
)


class Trickle(io.BytesIO):
    def read(self, size):
        return super().read(min(size, 7))


@given(st.lists(st.fixed_dictionaries({"a": VALUES}), max_size=3), st.booleans())
def test_a_list_reads_the_same_wherever_the_reads_cut_it(items, escaped):
    data = json.dumps(items, ensure_ascii=escaped).encode()
    assert list(records.in_array(File("a", len(data), lambda: Trickle(data)))) == items


@pytest.mark.slow
def test_a_large_export_is_streamed_with_progress(enso, tmp_path):
    path = tmp_path / "conversations.json"
    large = (chatgpt_conversation(f"c{n}") | {"title": "x" * 500_000} for n in range(200))
    path.write_text(json.dumps(list(large)))
    tracemalloc.start()
    try:
        assert len(texts(path, "chatgpt")) == 600
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()
    done = enso.cli("memory", "import", path, "--from", "ChatGPT")
    assert "Importing: 100%" in done.stderr
    assert "--from" in enso.cli("memory", "import", path, code=1).stderr
