import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.core.errors import Invalid
from enso.core.frontmatter import edited, flag, parse


def read(header):
    return parse(f"---\n{header}\n---\nBody\n", "X.md")


@pytest.mark.parametrize(
    "line",
    [
        "schedule: */5 * * * *",
        "schedule: @daily",
        "schedule: 0 9 * * *",
        "schedule: */5 * * * 1#1",
        "at: 12:30",
        "at: 9:30",
        "at: 09:30",
        "at: 2026-02-30",
        "model: 5.10",
        "effort: off",
        "workspace: 2026",
        "timeout: 010",
        "thread: 1788497764.626900",
    ],
)
def test_a_value_stays_as_typed(line):
    key, value = line.split(": ")
    for ending in ("", "  # a comment"):
        document = read(line + ending)
        assert (document.fields, document.warnings) == ({key: value}, [])


@pytest.mark.parametrize(
    ("header", "problem"),
    [
        ("description: Use when: x", 'line 2: quote the value: description: "Use when: x"'),
        ("enabled: true\nEnabled: false", "line 3: enabled is already set on line 2"),
        ("a:\n\tb: 1", "line 3: replace the tab with spaces"),
        ("a: 1\nb:\t2", "line 3: replace the tab with spaces"),
        ("", "not a mapping"),
        ("enabled:false", "not a mapping"),
        ("a: &x [1]\nb: [*x, *x]", "line 3: write the value out"),
    ],
)
def test_a_problem_gives_its_line_and_fix(header, problem):
    with pytest.raises(Invalid) as raised:
        read(header)
    assert problem in raised.value.problems[0]


@pytest.mark.parametrize(
    ("header", "fields", "warning"),
    [
        ("description: Fix bug #12", {"description": "Fix bug"}, 'description: "Fix bug #12"'),
        ("notify: #general", {}, 'write notify: "#general"'),
        ("a: 1\t", {"a": "1"}, "line 2: remove the tab"),
    ],
)
def test_what_is_dropped_is_warned_of(header, fields, warning):
    document = read(header)
    assert document.fields == fields
    assert warning in document.warnings[0]


def test_only_the_words_for_true_and_false_are_flags():
    words = ("no", "Off", "TRUE", "n", "flase")
    assert [flag(word) for word in words] == [False, False, True, "n", "flase"]


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_a_bom_and_other_line_ends_change_nothing(end):
    assert parse(f"\ufeff---{end}a: 1{end}---{end}Body{end}", "X.md") == read("a: 1")


def test_only_an_unindented_rule_closes_the_header():
    document = read("text: |\n  one\n  ---\n  two")
    assert (document.fields, document.body) == ({"text": "one\n---\ntwo\n"}, "Body\n")


def test_an_edit_leaves_the_other_lines_alone():
    before = "---\n# Mine\nName: >\n  long\n  title\nold: 1\nkept: 010  # why\n---\nBody\n"
    after = edited(before, {"name": "Short", "old": None, "enabled": False})
    assert after == "---\n# Mine\nname: Short\nkept: 010  # why\nenabled: false\n---\nBody\n"


@given(st.text(st.characters(max_codepoint=0xD7FF), min_size=1))
def test_any_written_value_reads_back(value):
    assert parse(edited("", {"a": value, "b": 1}), "X.md").fields == {"a": value, "b": "1"}


@given(st.text("ab: \t\n#-*@[]{}\"'|>&!?\r\x85\u2028\0", max_size=30))
def test_any_header_is_read_or_refused_with_a_line(header):
    try:
        assert read(header).lines
    except Invalid as error:
        assert error.problems[0].startswith("line ")
