import json

import pytest

from enso.core.errors import EnsoError
from enso.memory.transfer import is_export
from tests.memory.support import MARCH_8, inside

LINE = {"conversation": "slack:C1:1.5", "sender": "Zoë", "text": "a\u2028b", "external_id": 7}


def lines(*changes):
    rows = (json.dumps(LINE | {"at": MARCH_8} | change, ensure_ascii=False) for change in changes)
    return "\n".join(rows).encode()


async def exported(memory, **filters):
    events = []
    await memory.call("memory.transfer.export", events=events, **filters)
    return "".join(event.lines for event in events).encode()


async def test_import_is_idempotent_and_reads_what_export_writes(memory):
    data = lines({"at": MARCH_8 + 123}, {"external_id": None, "workspace": "elsewhere"}, {})
    events = []
    done = await memory.load(data, events=events)
    assert (done["imported"], done["skipped"]) == (2, 1)
    assert "enso workspace create elsewhere" in done["warnings"][0]
    assert (events[-1].step, events[-1].done, events[-1].total) == ("Importing", *[len(data)] * 2)
    assert (await memory.load(data))["imported"] == 0

    written = await exported(memory)
    memory.enso.sql("DELETE FROM _enso_messages")
    assert (await memory.load(written))["imported"] == 2
    assert await exported(memory) == written
    [item] = (await memory.tool("search", channel="C1"))["items"]
    assert (item["at"], item["external_id"], item["text"]) == (MARCH_8 + 123, "7", "a\u2028b")
    assert (await exported(memory, workspace="elsewhere")).count(b"\n") == 1


async def test_files_as_people_save_them_give_the_same_result(memory):
    memory.enso.configure(timezone="Europe/Berlin")
    spellings = ["2026-03-08T00:00:00Z", "2026-03-08 01:00", "2026/03/08 00:00 UTC", str(MARCH_8)]
    data = lines(*({"at": at, "external_id": at, "extra": 1} for at in [*spellings, MARCH_8 + 0.0]))
    data = data.replace(b"\n", b"\r\n\r\n").replace(b'"sender"', b'"Sender"')
    await memory.load(b"\xef\xbb\xbf" + data.replace(b'id": "1772928000000"', b'id": 1') + b"\n \n")
    assert await memory.found("", "at") == [MARCH_8] * 5


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (b"[1, 2", "one whole JSON object"),
        (b'{"text": "caf\xe9"}', "not UTF-8"),
        (lines({"sender": None}), "sender: is required"),
        (lines({"at": "03/04/2026"}), "year first"),
        (lines({"at": MARCH_8 // 1000}), "looks like seconds"),
        (lines({"at": MARCH_8 * 1000}), "between the years"),
        (lines({"workspace": "No Good"}), "not a workspace name"),
        (lines({"text": "x" * 1_100_000}), "1,100,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_one_bad_line_is_named_and_nothing_is_imported(memory, bad, complaint):
    with pytest.raises(EnsoError, match=f"line 2: .*{complaint}"):
        await memory.load(lines({}) + b"\n" + bad)
    assert await memory.found() == []


async def test_a_turn_imports_only_into_its_own_workspace(memory):
    with pytest.raises(EnsoError, match="only import into work"):
        await memory.load(lines({"workspace": "default"}), caller=inside("work"))


@pytest.mark.slow
def test_the_commands_as_a_person_uses_them(enso):
    enso.serve()
    assert (
        enso.cli("memory", "import", "-", input=lines({}).decode()).stdout
        == "Imported 1 message.\n"
    )
    shown = enso.cli("memory", "search", "b", "--since", "2026-03-08", "--channel", "C1").stdout
    assert shown == "1  2026-03-08 00:00  default  slack:C1:1.5  Zoë\n    a b\n"
    assert enso.json("memory", "recent")["items"][0]["at"] == "2026-03-08T00:00:00+00:00"
    enso.cli("memory", "export", "out.jsonl")
    assert (enso.user_home / "out.jsonl").stat().st_mode & 0o777 == 0o600
    assert (enso.user_home / "out.jsonl").read_text() == enso.cli("memory", "export").stdout
    assert "No such file" in enso.json("memory", "import", "missing.jsonl", code=1)["error"]
    assert enso.cli("memory", "forget", "1").stdout == "Erased 1.\n"
    assert json.loads(enso.cli("tool", "call", "memory_search").stdout)["items"] == []
    refused = enso.cli("tool", "call", "memory_read", "--args", "{", code=1)
    assert "not JSON" in json.loads(refused.stdout)["error"]


async def test_only_what_an_export_wrote_counts_as_an_export(memory, tmp_path):
    await memory.load(lines({}, {"external_id": 8}))
    written = await exported(memory)
    resaved = b"\xef\xbb\xbf" + written.replace(b"\n", b"\r\n\r\n")
    exports = [b"", written, resaved]
    others = [b"My thesis", b"\xff\x00", b"[1]", lines({}), written + b"A remark of mine"]
    for content in exports + others:
        (tmp_path / "file").write_bytes(content)
        assert is_export(tmp_path / "file") == (content in exports), content


def test_an_export_replaces_another_file_only_by_force(enso):
    thesis = enso.user_home / "thesis.txt"
    thesis.write_text("My thesis")
    (enso.user_home / "link").symlink_to(thesis)
    assert "--force" in enso.cli("memory", "export", "link", code=1).stderr
    assert thesis.read_text() == "My thesis"
    enso.cli("memory", "export", "link", "--force")
    assert thesis.read_text() == ""
