import pytest
import trio

from enso.core.errors import EnsoError
from enso.knowledge.library import Index


async def found(enso, query, **args):
    return [hit["ref"] for hit in await enso.call("knowledge.search", query=query, **args)]


async def test_links_and_backlinks_cross_from_a_workspace_to_the_shared_root(enso, notes, database):
    notes({"People/Ada.md": "---\ntags: [math]\n---\n# Ada L.\n![[face.PNG]]", "img/face.png": "."})
    await enso.call("knowledge.create", path="Plan", text="Ask [[ada]].", workspace="default")
    ada = await enso.call("knowledge.show", ref="ada")
    assert (ada["title"], ada["fields"]) == ("Ada L.", {"tags": ["math"]})
    assert (ada["links"], ada["backlinks"]) == (["shared:img/face.png"], ["default:Plan.md"])
    listed = await enso.call("knowledge.list")
    assert [note["ref"] for note in listed] == ["shared:People/Ada.md", "default:Plan.md"]


async def test_a_bare_name_means_the_callers_own_note_first(enso, notes):
    notes({"Plan.md": "ours", "a/Twin.md": "", "b/Twin.md": ""})
    notes({"Plan.md": "mine"}, enso.home.workspaces / "default/knowledge")
    assert (await enso.call("knowledge.show", ref="Plan"))["text"] == "ours"
    inside = {"ENSO_WORKSPACE": "default"}
    assert (await enso.call("knowledge.show", inside, ref="Plan"))["text"] == "mine"
    with pytest.raises(EnsoError, match="a/Twin.md, shared:b/Twin.md"):
        await enso.call("knowledge.show", ref="Twin")


async def test_search_takes_any_query_as_plain_text(enso, notes):
    notes(
        {
            "Boiler.md": "Serviced in May.",
            "Diary.md": "The boiler, the boiler!\n\nLunch at Café Müller. C++ AND EN-12.",
            "Trip.md": "我们明天去北京开会",
        }
    )
    assert await found(enso, "BOILER?") == ["shared:Boiler.md", "shared:Diary.md"]
    for query in ("cafe muller", "c++", "AND", "en-12", '"lunch at', '"at café"'):
        assert await found(enso, query) == ["shared:Diary.md"]
    assert await found(enso, "北京") == ["shared:Trip.md"]
    assert await found(enso, '"at lunch"') == await found(enso, "may", workspace="default") == []
    [hit] = await enso.call("knowledge.search", query="muller")
    assert hit["excerpt"].startswith("Lunch at Café")


async def test_an_update_keeps_frontmatter_and_line_ends_and_needs_the_hash(enso, notes, database):
    header = b"\xef\xbb\xbf---\r\nat: 12:30   # lunch\r\n---\r\n"
    file = notes({"A.md": header + b"old"}) / "A.md"
    first = (await enso.call("knowledge.show", ref="A"))["hash"]
    saved = await enso.call("knowledge.update", ref="A", text="new [[Gone]]", expected_hash=first)
    assert saved["warnings"] == ["shared:A.md:4: broken link [[Gone]]"]
    await enso.call("knowledge.update", ref="A", text="more", append=True)
    for args in ({}, {"expected_hash": first}, {"expected_hash": first, "append": True}):
        with pytest.raises(EnsoError, match="hash"):
            await enso.call("knowledge.update", ref="A", text="lost", **args)
    with pytest.raises(EnsoError, match="already exists"):
        await enso.call("knowledge.create", path="a", text="lost")
    assert file.read_bytes() == header + b"new [[Gone]]\r\nmore\r\n"


async def test_of_writers_with_one_hash_exactly_one_wins(enso, notes, database):
    hash = (await enso.call("knowledge.create", path="A", text="start"))["hash"]
    winners = []

    async def write(text):
        try:
            await enso.call("knowledge.update", ref="A", text=text, expected_hash=hash)
            winners.append(text)
        except EnsoError as error:
            assert "has changed" in str(error)

    async with trio.open_nursery() as nursery:
        for number in range(6):
            nursery.start_soon(write, f"writer {number}\n")
    assert winners == [(enso.home.knowledge / "A.md").read_text()]


async def test_a_move_changes_link_targets_and_no_other_byte(enso, notes):
    index = b"caf\xe9 [[Ada#Work|her]] [[old/Ada]] [x](old/Ada.md#w)\r\n`[[Ada]]` [[Gone]]\r\n"
    root = notes({"Index.md": index, "old/Ada.md": "[up](../Index.md) [[Index]] [[#Work]]"})
    moved = await enso.call("knowledge.move", source="Ada", destination="a/b/Ada L")
    assert moved["repaired"] == ["shared:Index.md", "shared:a/b/Ada L.md"]
    assert (root / "Index.md").read_bytes() == (
        b"caf\xe9 [[Ada L#Work|her]] [[a/b/Ada L]] [x](a/b/Ada%20L.md#w)\r\n`[[Ada]]` [[Gone]]\r\n"
    )
    assert (root / "a/b/Ada L.md").read_text() == "[up](../../Index.md) [[Index]] [[#Work]]"
    assert not (root / "old").exists()


async def test_a_folder_moves_to_another_root_with_its_attachments(enso, notes):
    root = notes(
        {"Index.md": "[[Day]]", "Trip/Day.md": "![](map.png) [[Index]]", "Trip/map.png": ""}
    )
    await enso.call("knowledge.move", source="Trip", destination="default:")
    assert (root / "Index.md").read_text() == "[[default:Trip/Day]]"
    day = await enso.call("knowledge.show", ref="default:Trip/Day")
    assert day["text"] == "![](map.png) [[Index]]"
    assert day["links"] == ["default:Trip/map.png", "shared:Index.md"]


@pytest.mark.parametrize("destination", ["b", "C#", "B.md/inside"])
async def test_a_move_that_would_lose_something_is_refused(enso, notes, destination):
    root = notes({"A.md": "a", "B.md": "[[A]]"})
    with pytest.raises(EnsoError, match="exists|could not|is a file"):
        await enso.call("knowledge.move", source="A", destination=destination)
    assert {p.name: p.read_text() for p in root.iterdir()} == {"A.md": "a", "B.md": "[[A]]"}


async def test_nothing_leads_out_of_a_root(enso, notes, database):
    outside = notes({"Secret.md": "secret"}, enso.user_home / "outside")
    root = notes({"A.md": "[[Secret]] [x](../../outside/Secret.md) [[door/Secret]]"})
    (root / "door").symlink_to(outside)
    (root / "Secret.md").symlink_to(outside / "Secret.md")
    (own := enso.home.workspaces / "default/knowledge").rmdir()
    own.symlink_to(outside)
    for path in ("../../outside/Secret", f"{outside}/Secret", "door/Secret", "Secret", ".git/x"):
        for operation, args in {
            "show": {"ref": path},
            "create": {"path": path},
            "update": {"ref": path, "text": "x", "append": True},
            "move": {"source": "A", "destination": path},
        }.items():
            with pytest.raises(EnsoError, match="leads out|symbolic|no note|hidden"):
                await enso.call(f"knowledge.{operation}", **args)
    with pytest.raises(EnsoError, match="no knowledge root"):
        await enso.call("knowledge.create", path="New", workspace="default")
    with pytest.raises(EnsoError, match="symbolic"):
        await enso.call("knowledge.import", source=str(root / "A.md"), into="door")
    assert await found(enso, "secret") == ["shared:A.md"]
    assert {p.name: p.read_text() for p in outside.iterdir()} == {"Secret.md": "secret"}
    levels = [each["level"] for each in (await enso.call("knowledge.audit"))["findings"]]
    assert levels == ["error"] * 3 + ["warning"] * 3


async def test_a_vault_is_imported_as_it_is_and_only_once(enso, notes):
    files = {"A.md": b"\xef\xbb\xbf[[Dir/B]]\r\n", "Dir/B.md": b"![[i.png]]", "i.png": b"\x89"}
    vault = notes(files | {".obsidian/app.json": "{}"}, enso.user_home / "vault")
    (vault / "link.md").symlink_to(enso.home.config)
    done = await enso.call("knowledge.import", source=str(vault), into="Vault")
    assert (done["notes"], done["attachments"], done["skipped"]) == (2, 1, ["link.md"])
    copy = enso.home.knowledge / "Vault"
    assert {str(p.relative_to(copy)): p.read_bytes() for p in copy.rglob("*.*")} == files
    assert await enso.call("knowledge.audit") == {"ok": True, "findings": []}
    assert (await enso.call("knowledge.import", source=str(vault), into="Vault"))["unchanged"] == 3

    notes({"A.md": "changed", "New.md": ""}, vault)
    with pytest.raises(EnsoError, match="nothing was imported: Vault/A.md"):
        await enso.call("knowledge.import", source=str(vault), into="Vault")
    assert not (copy / "New.md").exists()


async def test_the_audit_names_each_fault_with_its_line(enso, notes):
    text = "[[Gone]]\n\n[[Twin]] [[a/Twin#Top]]\n[[a/Twin#Nope]]"
    notes({"I.md": text, "a/Twin.md": "# Top", "b/Twin.md": "", "Z.md": b"\xff"})
    findings = (await enso.call("knowledge.audit"))["findings"]
    assert [(each["area"], each["message"]) for each in findings[:3]] == [
        ("shared:I.md:1", "broken link [[Gone]]"),
        ("shared:I.md:3", "ambiguous link [[Twin]]: shared:a/Twin.md, shared:b/Twin.md"),
        ("shared:I.md:4", "[[a/Twin#Nope]] names a heading that is not there"),
    ]
    assert "not UTF-8" in findings[3]["message"]


def test_the_index_rereads_only_what_changed(enso, notes):
    notes({"A.md": "one", "B.md": "[[A]]"})
    index = Index(enso.home)
    index.warm()
    first = index.current()
    assert index.current() is first
    notes({"B.md": "no link now"})
    second = index.current()
    assert second.get("shared", "A.md") is first.get("shared", "A.md")
    assert second.backlinks(second.get("shared", "A.md")) == []


@pytest.mark.slow
def test_the_commands_work_without_a_service(enso):
    enso.cli("knowledge", "create", "People/Ada", input="Knows [[Bob]].\n")
    enso.cli("knowledge", "update", "Ada", "--append", "- how she works")
    enso.cli("knowledge", "update", "Ada", "--append", "--typo", code=2)
    shown = enso.cli("knowledge", "show", "Ada").stdout
    assert shown.startswith("Knows [[Bob]].\n- how she works\n\nNote: shared:People/Ada.md")
    assert enso.json("knowledge", "audit", code=1)["error"] == "broken link [[Bob]]"


def test_search_prints_an_object_as_json(enso):
    enso.cli("knowledge", "create", "Boiler", "Serviced in May.")
    [hit] = enso.json("knowledge", "search", "serviced")["items"]
    assert hit["ref"] == "shared:Boiler.md"
