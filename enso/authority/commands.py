"""Whether rules cover a command, and the narrowest that would."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from enso.authority import shell
from enso.authority.rules import MAX_RULE, Rule, Surroundings
from enso.authority.shell import Script, SimpleCommand
from enso.core.folders import is_inside, is_ordinary_file_in
from enso.providers.model import ToolCall

MAX_DIRECTORY_CHANGES = 4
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


def missing_for_shell(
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
        if not any(covers(each, command, words) for each in rules if each.kind == "shell"):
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


def covers(rule: Rule, command: SimpleCommand, words: tuple[str, ...]) -> bool:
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
