"""Whether rules cover a command that leaves the sandbox, and which Always may save.

Out there a command has all that the owner has. So Always is offered only for the few that are
known to run nothing which an agent can edit. The owner can add any other rule by hand.
"""

import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from enso.authority import shell
from enso.authority.commands import covers
from enso.authority.rules import Rule, Surroundings
from enso.authority.shell import SimpleCommand
from enso.core.folders import is_inside, is_repository, resolved
from enso.providers.model import ToolCall
from enso.sandbox import checkouts

PLAIN_PUSH_OPTIONS = ("-u", "--set-upstream", "-q", "--quiet", "-v", "--verbose")
_BRANCH = re.compile(r"\w[\w./-]*")  # No `+`, which forces, and no `:`, which can delete.
_GH_SUBJECTS = ("pr", "issue", "run", "release", "repo")
_GH_LOOKS = ("view", "list", "status", "checks", "diff")
_GH_WORD = re.compile(r"\w[\w-]*|--(json|comments|state|limit|log|log-failed)|\w+(,\w+)+")


def missing_for_outside(
    call: ToolCall, rules: Sequence[Rule], where: Surroundings
) -> list[Rule] | None:
    """As `missing_rules`. This runs Git, and blocks."""
    found = commands_in_own_folder(call, where)
    if found is None:
        return None
    folder, commands = found
    # Wherever `enso` runs, the guard asks about what it does.
    ours = [Rule("outside", "enso"), *(rule for rule in rules if rule.kind == "outside")]
    # One that Always could have saved holds only while that would be offered.
    by_hand = [rule for rule in ours if not rule.is_for_git_remote]
    missing = []
    for command in filter(_is_more_than_a_pager, commands):
        plain = _plain_rules(command, folder, where)
        if set(plain) & set(ours) or any(covers(rule, command, command.words) for rule in by_hand):
            continue
        if not plain:
            return None
        missing.append(plain[0])
    return list(dict.fromkeys(missing))


def commands_in_own_folder(
    call: ToolCall, where: Surroundings
) -> tuple[Path, list[SimpleCommand]] | None:
    """Where a call runs, and what. None unless it is understood, and in a folder of the run's."""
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
    return folder, commands


def _is_more_than_a_pager(command: SimpleCommand) -> bool:
    """False for a `head` or `tail` that names no file, and so only shortens what comes before."""
    only_shortens = re.fullmatch(r"(head|tail)( -n \d+| -\d+)?", " ".join(command.words))
    return not (only_shortens and command.has_input)


def _plain_rules(command: SimpleCommand, folder: Path, where: Surroundings) -> list[Rule]:
    """The rules that each stand for this command. Always saves the first."""
    if command.expands or command.has_input or not has_owners_settings(folder, where):
        return []
    match command.words:
        case ("git", "push" | "fetch" as verb, *rest):
            return [Rule("outside", each, exact=True) for each in _git(verb, rest, folder, where)]
        case ("gh", subject, verb, *rest) if subject in _GH_SUBJECTS and verb in _GH_LOOKS:
            if all(map(_GH_WORD.fullmatch, rest)):
                return [Rule("outside", command.source, exact=True)]
    return []


def _git(verb: str, words: list[str], folder: Path, where: Surroundings) -> list[str]:
    """`git push origin` stands for its plain form: one branch to that remote, and no force."""
    settings = checkouts.settings_of(folder, os.environ)
    if checkouts.has_hooks_in_tree(folder, settings):
        return []
    if verb == "push":
        # Git would then be run in a submodule too, whose settings the agent may have written.
        if _is_any_set(settings, "push.recursesubmodules", "submodule.recurse"):
            return []
        words = [word for word in words if word not in PLAIN_PUSH_OPTIONS]
    if len(words) > 2 or not all(map(_BRANCH.fullmatch, words)):
        return []
    remotes = words[:1] or _default_remotes(verb, settings)
    for remote in remotes:
        if not _is_out_of_reach(remote, settings, folder, where):
            return []
        if verb == "push" and pushes_more_than_asked(settings, remote):
            return []
    named = [f"git {verb} {remotes[0]}"] if len(remotes) == 1 else []
    return named if words else [*named, f"git {verb}"]


def _default_remotes(verb: str, settings: Mapping[str, str]) -> list[str]:
    """Each remote that a command which names none could go to, whatever the agent checks out."""

    def of_branches(key: str) -> list[str]:
        return [settings[name] for name in settings if fnmatchcase(name, f"branch.*.{key}")]

    remotes = ["origin", *of_branches("remote")]
    if verb == "push":
        if "remote.pushdefault" in settings:
            remotes = [settings["remote.pushdefault"]]
        remotes += of_branches("pushremote")
    return [each for each in dict.fromkeys(remotes) if each != "."]  # That is this repository.


def _is_out_of_reach(
    remote: str, settings: Mapping[str, str], folder: Path, where: Surroundings
) -> bool:
    """Whether it is a remote whose hooks no agent can write. Any other name is a folder's."""
    addresses = [settings.get(f"remote.{remote}.{key}") for key in ("url", "pushurl")]
    for address in filter(None, addresses):
        path = address.removeprefix("file://")
        is_local = not re.match(r"[^/]*:", path)
        if is_local and is_inside(folder / os.path.expanduser(path), where.folders):
            return False
    return addresses[0] is not None


def pushes_more_than_asked(settings: Mapping[str, str], remote: str) -> bool:
    """Whether Git's settings may have a plain push force or delete."""
    return _is_any_set(settings, f"remote.{remote}.mirror", f"remote.{remote}.push")


def _is_any_set(settings: Mapping[str, str], *keys: str) -> bool:
    return any(settings.get(key, "no").lower() not in ("no", "false") for key in keys)


def has_owners_settings(folder: Path, where: Surroundings) -> bool:
    """Whether it is a repository that no agent can have made or changed the settings of."""
    return is_repository(folder) and not is_inside(folder, [where.home])
