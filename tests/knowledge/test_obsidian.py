import json
import os
from functools import partial

import pytest

from enso.core.errors import EnsoError
from enso.knowledge.library import Library
from enso.web.markdown import render

TARGET = """\
---
aliases: [Bee]
---
# Top
## C# basics
## Release v1.2: what's `new`?
## Plan [draft]
## Tagged #work
## With an id ^on-heading
> ## In a callout

A fact. ^Fact-1

![[pic.png]]^on-embed

| a |
| - |
| b ^in-cell |

^on-table

> quote
>^in-quote

- item ^on-item

[^note]: A footnote.
"""
FORMS = [
    "[[Old]]",
    "[[ old ]]",
    "[[Old.md]]",
    "[[/Dir/Old]]",
    "[[./Dir/Old]]",
    "![[Dir/Old#Top|label]]",
    "[[Old#Top#C basics]]",
    "[[Old#C# basics]]",
    "[[Old#Release v1.2 what's `new`?]]",
    "[[Old#Release v1 2 what s new]]",
    "[[Old#Plan [draft]]]",
    "[[Old#Tagged work]]",
    "[[Old#With an id]]",
    "[[Old#In a callout]]",
    *(f"[[Old#^{id}]]" for id in ("fact-1", "on-embed", "in-cell", "on-table", "in-quote")),
    *(f"![[Old#^{id}|x]]" for id in ("on-item", "on-heading")),
    "[[Old#[^note]]]",
    "[[Old|a [bracketed] label]]",
    "[[Old|`code`]]",
    "| [[Old#Top\\|label]] |",
    "> [!note] [[Old]]",
    "A remark.^[See [[Old]]]",
    "[[[Old]]]",
    "%% [[Old]] %%",
    "| $$ | [[Old]] | $$ |",
    "[a](Old)",
    "[a [b]](Dir/Old.md#%5EFact-1)",
    "[a](<Dir/Old.md#C basics> (title))",
    "![a|100](Old.md#^on-item)",
]


async def findings(enso):
    report = await enso.call("knowledge.audit")
    return [f"{each['area']} {each['message']}" for each in report["findings"]]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
async def test_every_form_of_link_passes_the_audit_and_follows_a_move(enso, notes, line_end):
    links = "\n\n".join([*FORMS, "```\n[[Old]]\n```"])
    files = {"Links.md": links, "Dir/Old.md": TARGET, "pic.png": ""}
    root = notes({name: text.replace("\n", line_end) for name, text in files.items()})
    assert len(Library.scan(enso.home).get("shared", "Links.md").links) == len(FORMS)
    assert await findings(enso) == []

    await enso.call("knowledge.move", source="Old", destination="Else/New")
    repaired = (root / "Links.md").read_bytes().decode()
    *prose, code = repaired.split(line_end * 2)
    assert [line for line in prose if "New" not in line] == []
    assert code == line_end.join(["```", "[[Old]]", "```"])
    assert await findings(enso) == []


async def test_what_only_looks_like_a_link_is_not_reported_but_a_missing_block_is(enso, notes):
    text = (
        "[[## team]] [[^^block]] [[1, 2], [3, 4]] $f[x](y)$ [song](spotify:track:1)\n\n"
        "$$\n[[a]]\n$$\n\n![[Shot 1.02 PM.png]] [[Plan [old]]] ![[Paper.pdf#page=3]]\n"
        "# Fact\n[[#^fact]] From $5 [[Gone]] to $9 [x](sharde:A.md)"
    )
    notes({"A.md": text, "Shot 1.02\u202fPM.png": "", "Plan [old].md": "", "Paper.pdf": ""})
    assert await findings(enso) == [
        "shared:A.md:9 [[#^fact]] names a block that is not there",
        "shared:A.md:9 broken link [[Gone]]",
        "shared:A.md:9 broken link (sharde:A.md)",
    ]


@pytest.mark.parametrize(
    "header",
    [
        "aliases:\n  - Countess\n  - AL",
        "aliases: [Countess, AL]",
        "Aliases: Countess, AL",
        "alias: Countess\naliases:\n- AL\n-",
    ],
)
async def test_an_alias_names_its_note_in_links_search_and_commands(enso, notes, header):
    links = "[[countess#Work]] [x](Countess.md) The countess, the countess."
    root = notes({"People/Ada.md": f"---\n{header}\n---\n## Work", "Diary.md": links})
    notes({"Plan.md": "[[AL]] [[shared:AL]]"}, enso.home.workspaces / "default/knowledge")
    assert await findings(enso) == []
    hits = await enso.call("knowledge.search", query="countess")
    assert [hit["path"] for hit in hits] == ["People/Ada.md", "Diary.md"]

    moved = await enso.call("knowledge.move", source="AL", destination="Lovelace")
    assert (moved["repaired"], (root / "Diary.md").read_text()) == ([], links)
    shown = await enso.call("knowledge.show", ref="Countess")
    assert shown["backlinks"] == ["shared:Diary.md", "default:Plan.md"]


async def test_a_name_beats_an_alias_and_a_shared_alias_is_ambiguous(enso, notes):
    alias = "---\naliases: [{}]\n---\n".format
    links = "[[Both]] [[Bee]]"
    root = notes({"A.md": alias("Both"), "B.md": alias("Both, Bee"), "C.md": "", "I.md": links})
    assert await findings(enso) == [
        "shared:I.md:1 ambiguous link [[Both]]: shared:A.md, shared:B.md"
    ]
    await enso.call("knowledge.move", source="C", destination="Bee")
    assert (root / "I.md").read_text() == "[[Both]] [[B]]"
    assert (await enso.call("knowledge.show", ref="Bee"))["path"] == "Bee.md"


async def test_a_vault_in_a_folder_keeps_the_links_from_its_own_top(enso, notes):
    files = ["Vault/Index.md", "Vault/Old/Index.md", "Vault/Days/May/Log.md", "Vault/Old/Log.md"]
    notes(dict.fromkeys(files, "") | {"Vault/Days/Today.md": "[[Index]] [[Log]]"})
    assert (await enso.call("knowledge.show", ref="Today"))["links"] == [
        "shared:Vault/Days/May/Log.md",
        "shared:Vault/Index.md",
    ]


async def test_a_link_in_the_frontmatter_stays_valid_yaml(enso, notes):
    header = (
        "---\nup: '[[Old]]'\nsee:\n\n    - \"[[Old|it's]]\"\nall: [\"[[A]]\", '[[Old]]']\n---\n"
    )
    notes({"A.md": header, "Old.md": ""})
    name = 'Ada\'s "Plan" B'
    await enso.call("knowledge.move", source="Old", destination=name)
    assert (await enso.call("knowledge.show", ref="A"))["fields"] == {
        "up": f"[[{name}]]",
        "see": [f"[[{name}|it's]]"],
        "all": ["[[A]]", f"[[{name}]]"],
    }
    assert await findings(enso) == []


async def test_a_canvas_is_audited_and_repaired(enso, notes):
    def canvas(path, name):
        cards = [
            {"type": "file", "file": path},
            {"text": f'"Sée"\n[[{name}]]'},
            {"file": "Gone.md"},
        ]
        return json.dumps({"nodes": cards}, indent="\t", ensure_ascii=False)

    root = notes({"Map.canvas": canvas("Old.md", "Old"), "Old.md": "![[Map.canvas]]"})
    assert await findings(enso) == ["shared:Map.canvas:11 broken link [[Gone.md]]"]
    await enso.call("knowledge.move", source="Old", destination="Dir/New")
    assert (root / "Map.canvas").read_text() == canvas("Dir/New.md", "New")
    assert (await enso.call("knowledge.show", ref="New"))["backlinks"] == ["shared:Map.canvas"]


async def test_a_note_with_bare_cr_line_ends_reads_like_any_other_and_keeps_them(
    enso, notes, database
):
    text = "---\naliases: [Other]\n---\n# Title\nSome words.\n[[Gone]]\n"
    root = notes({"A.md": text.replace("\n", "\r")})
    shown = await enso.call("knowledge.show", ref="Other")
    assert (shown["title"], shown["text"]) == ("Title", text)
    assert await findings(enso) == ["shared:A.md:6 broken link [[Gone]]"]
    await enso.call("knowledge.update", ref="A", text="New\nwords", expected_hash=shown["hash"])
    assert (root / "A.md").read_bytes() == b"---\raliases: [Other]\r---\rNew\rwords\r"


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
async def test_a_note_that_is_not_utf8_is_named_and_stops_nothing(enso, notes, encoding):
    files = {"Bad.md": "# Café\n[[Good]]".encode(encoding), "Good.md": "[[Bad#Café]] tea"}
    vault = notes(files | {"Icon\t1": ""}, enso.user_home / "vault")
    done = await enso.call("knowledge.import", source=str(vault))
    left_out, unreadable = done["warnings"]
    assert done["notes"] == 2 and "Icon" in left_out and "shared:Bad.md is not UTF-8" in unreadable
    assert await findings(enso) == [f"shared:Bad.md {unreadable}"]

    events = []
    assert len(await enso.call("knowledge.search", events=events, query="tea")) == 1
    assert len(await enso.call("knowledge.list", events=events)) == 2
    assert [event.problem for event in events] == [unreadable] * 2
    with pytest.raises(EnsoError, match="Bad.md is not UTF-8"):
        await enso.call("knowledge.show", ref="Bad")
    moved = await enso.call("knowledge.move", source="Good", destination="Better")
    assert moved["unread"] == ["shared:Bad.md"]


def test_a_file_name_that_is_not_utf8_is_named_and_stops_nothing(enso, notes):
    try:
        notes({os.fsdecode(b"caf\xe9.md"): "tea", "Good.md": "tea"})
    except OSError:
        pytest.skip("This file system takes only UTF-8 names.")
    assert len(enso.json("knowledge", "search", "tea")["items"]) == 2
    assert "caf\\xe9.md" in enso.cli("knowledge", "audit").stdout


@pytest.mark.parametrize(
    ("link", "html"),
    [
        ("[[Bee#^Fact-1|a [b]]]", 'A.md#h-%5Efact-1">a [b]</a>'),
        ("[[A#Notes]]", 'A.md#h-notes">A › Notes</a>'),
        ("[[A#June#Notes]]", 'A.md#h-notes-1">A › June › Notes</a>'),
        ("[x](A.md#notes-1)", 'A.md#h-notes-1">'),
        ("[[A#C# v1 2]]", 'A.md#h-c-v12">'),
        ("![[p.png|100]]", 'alt="p.png" width="100">'),
        ("![[p.png|A cat|100x50]]", 'alt="A cat" width="100" height="50">'),
        ("![A cat|100](p.png)", 'alt="A cat" width="100">'),
    ],
)
def test_the_viewer_leads_where_obsidian_does(enso, notes, link, html):
    text = "---\nalias: Bee\n---\n# Notes\n## May\n### Notes\n## June\n### Notes\n## C# v1.2"
    notes({"A.md": text, "p.png": ""})
    library = Library.scan(enso.home)
    assert html in render(link, partial(library.resolve, source=library.notes[0]))
