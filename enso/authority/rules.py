"""Rules, which say what an agent may do without asking, and whether they cover a call."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from attrs import frozen

from enso.authority import shell
from enso.authority.shell import Script, SimpleCommand
from enso.core.errors import EnsoError
from enso.core.folders import is_inside, is_ordinary_file_in, resolved
from enso.providers.model import ToolCall

MAX_RULE = 2000  # Characters.
MAX_DIRECTORY_CHANGES = 4
ALLOW_DESCRIPTION = (
    "The rights that it needs beyond its workspace and enso, so that it need not stop to ask: "
    "'web' for fetch and search tools, 'shell:PREFIX' such as 'shell:curl -s', 'read:PATH', "
    "'tool:NAME'. The user is asked about them now, in this conversation."
)

# For these programs, Always saves the program with one of these subcommands. For those with no
# subcommand listed, it saves the program alone. For any other command it saves the exact words,
# because further words could make it do anything at all.
_PREFIXES = {
    "git": "add branch checkout commit diff log merge mv restore show stash status switch",
    "cargo": "build check clippy fmt test",
    "go": "build fmt test vet",
    **dict.fromkeys(("npm", "pnpm", "yarn"), "test"),
    "ruff": "check format",
    **dict.fromkeys(("pytest", "mypy", "tsc", "eslint", "ls", "date"), ""),
}
_TASK_RUNNERS = (("make",), ("just",), ("npm", "run"), ("pnpm", "run"), ("yarn", "run"))
# These only reshape their input, so an exact rule for one holds whatever feeds it.
_FILTERS = ("cat", "cut", "grep", "head", "jq", "sort", "tail", "tr", "uniq", "wc")


@frozen
class Rule:
    """Written `shell:PREFIX`, `read:PATH`, `write:PATH`, `web` or `tool:NAME`."""

    kind: Literal["shell", "read", "write", "web", "tool"]
    value: str = ""
    exact: bool = False  # A shell rule that covers its own words and no more.

    @classmethod
    def parse(cls, text: str, *, exact: bool = False) -> "Rule":
        kind, _, value = text.strip().partition(":")
        value = value.strip()
        match kind.strip().lower():
            case "web" if not value:
                return cls("web")
            case "shell" if len(value) <= MAX_RULE and _is_one_command(value):
                return cls("shell", value, exact)
            case "read" | "write" | "tool" as known if 0 < len(value) <= MAX_RULE:
                return cls(known, value)
        raise EnsoError(
            f"{text[:80]!r} is not a rule.",
            hint="Write web, read:PATH, write:PATH, tool:NAME, or shell:WORDS for one command.",
        )

    def __str__(self) -> str:
        if self.value:
            return f"{self.kind}:{self.value}"
        return self.kind

    @property
    def label(self) -> str:
        if self.exact:
            return f"{self} (exactly)"
        return str(self)


def _is_one_command(text: str) -> bool:
    """A quick look only, so that reading a JOB.md does not load the parser."""
    lexer = shlex.shlex(text, punctuation_chars=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        is_compound = any(re.fullmatch(r"[();<>|&]+", word) for word in lexer)
        return bool(shlex.split(text)) and not is_compound
    except ValueError:
        return False


def rule_problems(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        try:
            Rule.parse(text)
        except EnsoError as error:
            yield f"allow: {error}"


@frozen
class Surroundings:
    """Where a run works. The first of its `folders` is its working directory."""

    folders: Sequence[Path]
    variables: Mapping[str, str]
    home: Path

    def path(self, text: str) -> Path:
        return resolved(self.folders[0] / os.path.expanduser(text))


def missing_rules(call: ToolCall, rules: Sequence[Rule], where: Surroundings) -> list[Rule] | None:
    """The narrowest rules to add for the call to be covered: none if it is covered already.

    None means that no rule can cover it, so that it is asked about each time.
    """
    if Rule("tool", call.tool) in rules and call.kind != "unruled":
        return []
    match call.kind:
        case "shell":
            return _missing_for_shell(call, rules, where)
        case "read" | "write" if call.paths:
            return _missing_for_paths(call.kind, call.paths, rules, where)
        case "web":
            if Rule("web") in rules:
                return []
            return [Rule("web")]
        case "other":
            return [Rule("tool", call.tool)]
    return None


def _missing_for_paths(
    kind: Literal["read", "write"], paths: Iterable[str], rules: Sequence[Rule], where: Surroundings
) -> list[Rule] | None:
    roots = [where.path(rule.value) for rule in rules if rule.kind in (kind, "write")]
    missing = []
    for path in map(where.path, paths):
        if is_inside(path, roots):
            continue
        # One tap must not hand over Enso's own settings and secrets for good.
        in_home = is_inside(path, [where.home]) and not is_inside(path, [where.home / "workspaces"])
        if in_home or is_inside(where.home, [path]):
            return None
        missing.append(Rule(kind, str(path)))
    return missing


def _missing_for_shell(
    call: ToolCall, rules: Sequence[Rule], where: Surroundings
) -> list[Rule] | None:
    script = shell.parse(call.command, where.variables)
    directories = script and _directories(script, where.path(call.cwd), where)
    if not script or not directories or not _redirects_stay_inside(script, directories, where):
        return None
    commands = [command for command in script.commands if command.words[0] != "cd"]
    if not commands:
        return None
    missing = []
    for command in commands:
        words = _without_own_directory(command, directories, where)
        if not any(_covers(rule, command, words) for rule in rules):
            rule = _narrowest_rule(command, words)
            if rule is None:
                return None
            missing.append(rule)
    return list(dict.fromkeys(missing))


def _directories(script: Script, start: Path, where: Surroundings) -> list[Path] | None:
    """Each directory that the script may be in at some point, unless one is not the run's own."""
    changes = [command for command in script.commands if command.words[0] == "cd"]
    if len(changes) > MAX_DIRECTORY_CHANGES:
        return None
    directories = [start]
    for change in changes:
        if len(change.words) != 2 or change.expands or change.words[1].startswith("-"):
            return None
        # The shell takes `..` from the path as written, and the kernel after following links.
        for before in list(directories):
            written = before / change.words[1]
            directories += [written, Path(os.path.normpath(written))]
    if all(is_inside(each, where.folders) for each in directories):
        return directories
    return None


def _redirects_stay_inside(script: Script, directories: list[Path], where: Surroundings) -> bool:
    for directory in directories:
        for path in set(script.reads) - {os.devnull}:
            if not is_inside(directory / path, where.folders):
                return False
        for path in set(script.writes) - {os.devnull}:
            if not is_ordinary_file_in(directory / path, where.folders):
                return False
    return True


def _without_own_directory(
    command: SimpleCommand, directories: list[Path], where: Surroundings
) -> tuple[str, ...]:
    """`git -C worktree commit` counts as `git commit`, as it would after a `cd`."""
    match command.words:
        case ("git" | "make" as program, "-C", folder, *rest) if not command.expands:
            if all(is_inside(directory / folder, where.folders) for directory in directories):
                return (program, *rest)
    return command.words


def _covers(rule: Rule, command: SimpleCommand, words: tuple[str, ...]) -> bool:
    if rule.kind != "shell":
        return False
    if rule.exact:
        return rule.value == command.source and _is_self_contained(command)
    prefix = tuple(shlex.split(rule.value))
    return prefix in (words[: len(prefix)], command.words[: len(prefix)])


def _is_self_contained(command: SimpleCommand) -> bool:
    """Whether its words say all that it does. Fed a script, an interpreter's do not."""
    return not command.has_input or command.words[0] in _FILTERS


def _narrowest_rule(command: SimpleCommand, words: tuple[str, ...]) -> Rule | None:
    subcommands = _PREFIXES.get(words[0])
    if subcommands == "":
        return Rule("shell", words[0])
    if subcommands and set(words[1:2]) & set(subcommands.split()):
        return Rule("shell", " ".join(words[:2]))
    for runner in _TASK_RUNNERS:
        task = "".join(words[len(runner) :][:1])
        if words[: len(runner)] == runner and re.fullmatch(r"\w[\w:.-]*", task):
            return Rule("shell", " ".join((*runner, task)))
    if _is_self_contained(command) and len(command.source) <= MAX_RULE:
        return Rule("shell", command.source, exact=True)
    return None
