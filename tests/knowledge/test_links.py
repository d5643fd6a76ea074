import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.core.errors import EnsoError
from enso.home.paths import Home
from enso.knowledge.anchors import anchor, find_anchors
from enso.knowledge.library import Library
from enso.knowledge.links import find_links
from enso.knowledge.move import move_file


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("[[A]] ![[b.png|100]] [[Dir/C#Part|label]] [[#Here]]", ["A", "b.png", "Dir/C", ""]),
        ("| [[A\\|label]] |", ["A"]),
        ('[a](My%20Note.md#x "title") ![](<my pic.png>)', ["My Note.md", "my pic.png"]),
        ("[a](Plan_(old).md) [![alt](i.png)](B.md)", ["Plan_(old).md", "i.png", "B.md"]),
        ("[id]: Other.md\r\n[^1]: word\n[note]: two words", ["Other.md"]),
        ("[a](https://x.test/A.md) [b](mailto:a@x.test) [c](obsidian://open)", []),
        ("`[[A]]` ``a ` [[B]]`` \\[[C]] [[D]]", ["D"]),
        ("````md\n```\n[[A]]\n```\n````\n[[B]]", ["B"]),
        ("> ~~~\r\n> [[A]]\r\n> ~~~\r\n[[B]]", ["B"]),
        ("text\n\n    [[Code]]\n\n- item\n\n\t- [[Nested]]", ["Nested"]),
        ("[[A]](aside)", ["A"]),
    ],
)
def test_links_are_found_as_people_write_them(text, targets):
    assert [link.target for link in find_links(text)] == targets


def test_a_heading_is_named_in_either_style():
    anchors = find_anchors("## What's new?\nSetext\n---\n```\n# code\n```\nA fact ^fact-1\n")
    assert anchors == set(map(anchor, ["whats-new", "Top#setext", "^fact-1"]))


@given(st.text("[]()<>!|#`\\ \n\ra.%", max_size=60))
def test_links_never_overlap(text):
    edges = [edge for link in find_links(text) for edge in (link.start, link.end)]
    assert edges == sorted(edges)


ROOTS = {"shared": "knowledge", "w": "workspaces/w/knowledge"}
paths = st.builds("{}{}".format, *map(st.sampled_from, (["", "x/", "x/y z/"], ["A", "B", "C d"])))
places = st.tuples(st.sampled_from(list(ROOTS)), paths)
forms = ["[[{}]]", "[[{}.md#h|l]]", "[l](<{}.md>)", "[l](<../{}.md>)", "[[shared:{}]]", "[[./{}]]"]
notes = st.lists(st.builds(str.format, st.sampled_from(forms), paths), min_size=4).map(" ".join)


@given(st.dictionaries(places, notes, min_size=4, max_size=7), places)
def test_after_any_move_each_link_leads_where_it_led(vault, destination):
    def leads(library):
        return {
            (note.ref, number): found[0].ref
            for note in library.notes
            for number, link in enumerate(note.links)
            if len(found := library.resolve(link, note)) == 1
        }

    with tempfile.TemporaryDirectory() as scratch:
        home = Home(Path(scratch))
        (home.workspaces / "w").mkdir(parents=True)
        for (root, path), text in vault.items():
            file = home.root / ROOTS[root] / f"{path}.md"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        library = Library.scan(home)
        before = leads(library)
        try:
            moved = move_file(
                library, library.notes[0], library.root(destination[0]), destination[1]
            )
        except EnsoError:
            assert destination in vault
            return
        new = {moved.source: moved.destination}
        expected = {(new.get(a, a), n): new.get(b, b) for (a, n), b in before.items()}
        assert expected.items() <= leads(Library.scan(home)).items()
