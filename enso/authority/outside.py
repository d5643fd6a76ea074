"""Whether rules cover a command that leaves the sandbox, and which Always may save.

Out there a command has all that the owner has. So Always is offered only for the few that are
known to run nothing which an agent can edit. The owner can add any other rule by hand.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from enso.authority import shell
from enso.authority.commands import covers
from enso.authority.rules import Rule, Surroundings
from enso.authority.shell import SimpleCommand
from enso.core.folders import is_inside, is_repository, resolved
from enso.providers.model import ToolCall
from enso.sandbox import checkouts

_BRANCH = re.compile(r"\w[\w./-]*")  # No `+`, which forces, and no `:`, which can delete.
_GH_SUBJECTS = ("pr", "issue", "run", "release", "repo")
_GH_LOOKS = ("view", "list", "status", "checks", "diff")
_GH_WORD = re.compile(r"\w[\w-]*|--(json|comments|state|limit|log|log-failed)|\w+(,\w+)+")


def missing_for_outside(
    call: ToolCall, rules: Sequence[Rule], where: Surroundings
) -> list[Rule] | None:
    """As `missing_rules`. This runs Git, and blocks."""
    script = shell.parse(call.command, where.variables)
    if script is None or set(script.reads + script.writes) - {os.devnull}:
        return None
    folder = where.path(call.cwd)
    commands = script.commands
    match commands[0].words:
        case ("cd", written) if not commands[0].expands:
            folder = resolved(folder / written)
            commands = commands[1:]
    # Any other folder could be a repository that the agent has made, with settings of its own.
    if not commands or folder not in map(resolved, where.folders):
        return None
    # Wherever `enso` runs, the guard asks about what it does.
    ours = [Rule("outside", "enso"), *(rule for rule in rules if rule.kind == "outside")]
    missing = []
    for command in filter(_is_more_than_a_pager, commands):
        plain = _plain_rule(command, folder, where)
        by_hand = (rule for rule in ours if not _is_for_git_remote(rule))
        if plain in ours or any(covers(rule, command, command.words) for rule in by_hand):
            continue
        if plain is None:
            return None
        missing.append(plain)
    return list(dict.fromkeys(missing))


def _is_more_than_a_pager(command: SimpleCommand) -> bool:
    """False for a `head` or `tail` that names no file, and so only shortens what comes before."""
    only_shortens = re.fullmatch(r"(head|tail)( -n \d+| -\d+)?", " ".join(command.words))
    return not (only_shortens and command.has_input)


def _is_for_git_remote(rule: Rule) -> bool:
    """Whether Always could have saved it, so that it holds only while that would be offered."""
    return rule.exact and bool(re.fullmatch(r"git (push|fetch)( \S+)?", rule.value))


def _plain_rule(command: SimpleCommand, folder: Path, where: Surroundings) -> Rule | None:
    if command.expands or command.has_input:
        return None
    match command.words:
        case ("git", "push" | "fetch" as verb, *rest):
            return _git_rule(verb, rest, folder, where)
        case ("gh", subject, verb, *rest) if subject in _GH_SUBJECTS and verb in _GH_LOOKS:
            if all(map(_GH_WORD.fullmatch, rest)) and _has_owners_settings(folder, where):
                return Rule("outside", command.source, exact=True)
    return None


def _git_rule(verb: str, words: list[str], folder: Path, where: Surroundings) -> Rule | None:
    """`git push origin` stands for its plain form: at most `-u`, and one branch to that remote."""
    if not _has_owners_settings(folder, where):
        return None
    settings = checkouts.settings_of(folder, os.environ)
    if checkouts.has_hooks_in_tree(folder, settings):
        return None
    if verb == "push":
        words = [word for word in words if word not in ("-u", "--set-upstream")]
    match words:
        case []:
            return Rule("outside", f"git {verb}", exact=True)
        case [remote, *branches] if len(branches) <= 1 and all(map(_BRANCH.fullmatch, words)):
            # A name that is no remote's is taken for a folder, whose hooks would then run.
            if f"remote.{remote}.url" in settings:
                return Rule("outside", f"git {verb} {remote}", exact=True)
    return None


def _has_owners_settings(folder: Path, where: Surroundings) -> bool:
    """Whether it is a repository that no agent can have made or changed the settings of."""
    return is_repository(folder) and not is_inside(folder, [where.home])
