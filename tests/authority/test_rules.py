"""Which calls a rule covers. Bash itself is the judge of what a command runs."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from enso.authority.coverage import missing_rules
from enso.authority.rules import Rule, Surroundings
from enso.providers.model import ToolCall

RULES = [Rule.parse("shell:make test"), Rule.parse("shell:git commit")]
COVERED = st.sampled_from(
    ["make test", "make  'test' -k", "git commit -m 'a; b'", 'git commit -m "c && d"']
)
UNCOVERED = st.sampled_from(
    ["make deploy", "git push", "other", "make", "'make test'", "X=1 make test", "make testy"]
)
JOINS = st.sampled_from([";", " ; ", " && ", "&&", " || ", " | ", " & ", "\n", "\n\n", " |& "])
WRAPPINGS = st.sampled_from(["{}", "{}", "( {} )", "{} > out", "{} 2>&1", "{} < /dev/null"])
# Ways to run a second command from inside one that is covered.
SMUGGLINGS = (
    "make test $({})",
    "make test `{}`",
    'make test "$({})"',
    'make test "a`{}`b"',
    "make test <({})",
    "make test > >({})",
    "make test ${{x:-$({})}}",
    "make test $((1 + $({})))",
    "make test <<END\n$({})\nEND",
    "make test <<END\nEND\n{}\nEND",
    "make test <<< $({})",
    "make test \\\\\n{}",
    "make test # \\\n{}",
    "make test 'a\\'; {} #'",
    "make() {{ {}; }}; make test",
    "if make test; then {}; fi",
    "git commit -m \"$(cat <<'END'\na\nEND\n{}\nEND\n)\"",
)


@pytest.fixture(scope="module")
def where(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    workspace = home / "workspaces/default"
    workspace.mkdir(parents=True)
    (workspace / "way-out").symlink_to(home)
    return Surroundings([workspace], {"ENSO_TASK": "EN-001"}, home)


def missing(command, where, rules=RULES):
    found = missing_rules(ToolCall("Bash", command, "shell", command=command), rules, where)
    return found and [rule.label for rule in found]


@st.composite
def compounds(draw):
    """A command line, and whether each of its parts is covered."""
    parts = draw(st.lists(st.tuples(st.booleans(), WRAPPINGS), min_size=1, max_size=4))
    line = ""
    for index, (is_covered, wrapping) in enumerate(parts):
        if index:
            line += draw(JOINS)
        line += wrapping.format(draw(COVERED if is_covered else UNCOVERED))
    return line, all(is_covered for is_covered, _ in parts)


@settings(max_examples=300)
@given(compounds())
def test_a_compound_command_is_covered_only_if_all_its_parts_are(where, compound):
    line, all_covered = compound
    assert (missing(line, where) == []) == all_covered


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*"'\"\\#;&|()$`\n <>{}", "make test", " other ", "<<E", "E"])))
def test_bash_runs_nothing_else_for_any_line_that_is_covered(where, pieces):
    line = "make test " + "".join(pieces)
    if missing(line, where) == []:
        ran = "command_not_found_handle() { echo $1 $2 >&3; }; PATH=/nowhere; exec 3>&1"
        done = subprocess.run(
            ["bash", "-c", f'{ran}; eval "$1"', "-", line],
            cwd=where.folders[0],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert set(done.stdout.splitlines()) <= {"make test"}


@pytest.mark.parametrize("smuggling", SMUGGLINGS)
def test_a_command_inside_another_is_asked_about(where, smuggling):
    assert missing(smuggling.format("other"), where) != []


@pytest.mark.parametrize(
    "command",
    [
        "make test > ../other",
        "make test >> way-out/config.json",
        "make test < /etc/passwd",
        "make test > .git/hooks/pre-commit",
        "make test > ~/file",
        "cd .. && make test",
        "cd way-out; make test",
        "make test $HOME",
        "make test | python3",
        "make test 'unclosed",
    ],
)
def test_what_no_rule_can_cover_has_no_always(where, command):
    assert missing(command, where) is None


@pytest.mark.parametrize(
    ("command", "saved"),
    [
        ("make test -k", ["shell:make test"]),
        ("git add -A && git commit -m Fix", ["shell:git add", "shell:git commit"]),
        ("git commit -m \"$(cat <<'END'\nFix it\n\nWhy.\nEND\n)\"", ["shell:git commit"]),
        (
            "cd drafts && npm run lint 2>&1 | tail -5",
            ["shell:npm run lint", "shell:tail -5 (exactly)"],
        ),
        ("python3 count.py", ["shell:python3 count.py (exactly)"]),
        ("sudo make test", ["shell:sudo make test (exactly)"]),
        ("rm -rf build", ["shell:rm -rf build (exactly)"]),
        ("git push origin main", ["shell:git push origin main (exactly)"]),
    ],
)
def test_always_saves_the_narrowest_useful_rule(where, command, saved):
    assert missing(command, where, rules=[]) == saved


def test_a_read_rule_covers_what_lies_below_it_once_links_are_resolved(where, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/up").symlink_to(tmp_path)
    rules = [Rule.parse(f"read:{tmp_path}/notes")]

    def lacking(kind, path):
        return missing_rules(ToolCall("", "", kind, paths=(str(path),)), rules, where)

    assert lacking("read", tmp_path / "notes/a/b.md") == []
    for path in ("notes-private/a", "notes/../a", "notes/up/a"):
        assert lacking("read", tmp_path / path)
    assert lacking("write", tmp_path / "notes/a")
    assert lacking("read", where.home / "config.json") is None
