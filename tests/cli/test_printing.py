"""What the CLI prints stays text, and its tables keep every cell."""

import json

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from enso.cli.columns import lay_out
from enso.core.text import one_line, printable

ESCAPES = "\x1b]0;TITLE\x07 \x1b[31mred\x1b[0m \x9b2J\x08"
SHOWN = "]0;TITLE red 2J"


def test_no_command_passes_an_escape_sequence_on_and_json_stays_exact(enso):
    (folder := enso.home.jobs / "loud").mkdir()
    (folder / "JOB.md").write_text(
        '---\nname: Loud\nworkspace: default\nenabled: true\nschedule: "@yearly"\n'
        f"provider: claude\nmodel: opus\neffort: high\n---\nSAY: {ESCAPES}\n"
    )
    (enso.home.knowledge / "Loud.md").write_text(ESCAPES)
    for command in ("job run loud", "runs show 1", "knowledge show Loud"):
        said = enso.cli(*command.split()).stdout
        assert SHOWN in said and said == printable(said)
    said = enso.cli("knowledge", "show", "Loud", "--json").stdout
    assert said == printable(said) and ESCAPES in json.loads(said).values()


def test_a_warning_about_a_file_passes_on_no_escape_sequence_from_its_name(enso):
    (enso.home.knowledge / f"{ESCAPES}.md").write_bytes(b"\xff")
    said = enso.cli("knowledge", "search", "boiler").stderr
    assert SHOWN in said and said == printable(said)


def test_a_reply_loses_its_colours_as_any_other_output_does(enso):
    assert SHOWN in enso.cli("chat", f"SAY: {ESCAPES}").stdout


@given(st.text(st.sampled_from("\x1b[]0;m\x07\x9b\r\n\ta é")))
def test_printable_text_has_no_control_but_line_breaks_and_tabs(text):
    assert printable(text).replace("\n", "").replace("\t", "").isprintable()


cells = st.text(st.sampled_from("ab 北[é"), max_size=40).map(one_line)


@given(st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=4), st.integers(16, 80))
def test_a_table_fits_the_terminal_and_loses_nothing(rows, width):
    lines = list(lay_out(rows, width))
    assert max(map(cell_len, lines)) <= width
    assert sorted("".join(lines).replace(" ", "")) == sorted(
        "".join(sum(rows, ())).replace(" ", "")
    )


def test_columns_line_up_and_fold_between_words():
    rows = [("Id", "Title", "Who"), ("北京", "one two three", "me")]
    assert list(lay_out(rows, None)) == ["Id    Title          Who", "北京  one two three  me"]
    assert list(lay_out(rows, 18)) == ["Id    Title    Who", "北京  one two  me", "      three"]
