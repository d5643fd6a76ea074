"""What a `git push` would send, and where to, for the question about it.

It is worked out from the checkout alone, since reaching the remote is what has not been allowed.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import trio
from attrs import frozen

from enso.authority import outside
from enso.authority.rules import Surroundings
from enso.core.errors import EnsoError
from enso.core.git import Commits, commit_named, commits, read_git, shown
from enso.core.text import count, one_line
from enso.providers.model import ToolCall
from enso.sandbox import checkouts

MAX_REFSPECS = 10
_FORCE = re.compile(r"--force(-with-lease(=.*)?)?|-[quv]*f[quv]*")
_DELETE = ("-d", "--delete")
_HARMLESS = (*outside.PLAIN_PUSH_OPTIONS, "--no-verify", "--atomic", "--force-if-includes")
_UNLISTED = "Enso cannot tell which commits this would push."


async def describe_pushes(call: ToolCall, where: Surroundings) -> str:
    """A paragraph for each branch that the call would push. Empty if it pushes nothing."""
    found = outside.commands_in_own_folder(call, where)
    if found is None or not outside.has_owners_settings(found[0], where):
        # Git is not run there, since an agent may have written its settings.
        return _UNLISTED if re.search(r"\bgit\b.* push\b", call.command) else ""
    folder, commands = found
    paragraphs = []
    for position, command in enumerate(commands):
        words = command.words
        if words[:2] != ("git", "push") or command.expands:
            if "git" in words and "push" in words:
                paragraphs.append(_UNLISTED)
            continue
        try:
            paragraphs += await _describe(folder, words[2:])
        except EnsoError:
            paragraphs.append(_UNLISTED)
        if any(each.words[:2] != ("git", "push") for each in commands[:position]):
            paragraphs.append("What runs before the push may change what it sends.")
    return "\n\n".join(dict.fromkeys(paragraphs))


async def _describe(folder: Path, words: Sequence[str]) -> list[str]:
    options = [word for word in words if word.startswith("-")]
    named = [word for word in words if not word.startswith("-")]
    others = [each for each in options if not _FORCE.fullmatch(each) and each not in _DELETE]
    if not set(others) <= set(_HARMLESS) or len(named) > MAX_REFSPECS:
        return [_UNLISTED]
    settings = await trio.to_thread.run_sync(checkouts.settings_of, folder, os.environ)
    branch = await read_git(folder, "branch", "--show-current")
    remote, *refspecs = named or [_default_remote(settings, branch)]
    if outside.pushes_more_than_asked(settings, remote):
        return [f"{_UNLISTED} Git's settings have it send more than the command names."]
    if not refspecs:
        if settings.get("push.default") == "matching":  # Every branch that the remote has.
            return [_UNLISTED]
        refspecs = [branch]
    if set(options) & set(_DELETE):
        refspecs = [f":{each}" for each in refspecs]
    is_forced = any(map(_FORCE.fullmatch, options))
    push = _Push(folder, remote, await _address(folder, remote, settings), branch, is_forced)
    return [await push.describe(each) for each in refspecs]


def _default_remote(settings: Mapping[str, str], branch: str) -> str:
    keys = (f"branch.{branch}.pushremote", "remote.pushdefault", f"branch.{branch}.remote")
    return next((settings[key] for key in keys if key in settings), "origin")


async def _address(folder: Path, remote: str, settings: Mapping[str, str]) -> str:
    """Where a remote is, without the sign-in that its address may hold."""
    if f"remote.{remote}.url" not in settings:
        return "not a remote of this repository"
    addresses = await read_git(folder, "remote", "get-url", "--push", "--all", "--", remote)
    return ", ".join(re.sub(r"(?<=://)[^/]*@", "", each) for each in addresses.splitlines())


@frozen
class _Push:
    folder: Path
    remote: str
    address: str
    branch: str  # The one that is checked out.
    is_forced: bool

    async def describe(self, refspec: str) -> str:
        source, has_target, target = refspec.removeprefix("+").partition(":")
        if not has_target:
            target = await self._target_of(source)
        if not target or "*" in refspec:
            return _UNLISTED
        target = target.removeprefix("refs/heads/")
        place = one_line(shown(f"{target} on {self.remote} ({self.address})"), 400)
        if not source:
            return f"This deletes {place}."
        known = await commit_named(self.folder, f"refs/remotes/{self.remote}/{target}")
        tip = await commit_named(self.folder, source)
        if not tip:
            return _UNLISTED
        sent = await commits(self.folder, tip, "--not", known or f"--remotes={self.remote}")
        paragraph = _listed(f"{count(sent.total, 'new commit')} to {place}", sent)
        if not (self.is_forced or refspec.startswith("+")):
            return paragraph
        paragraph += "\n\nIt is forced, so it discards whatever else is on that branch"
        if not known:
            return f"{paragraph}."
        return _listed(paragraph, await commits(self.folder, known, "--not", tip))

    async def _target_of(self, source: str) -> str:
        """The branch that gets it, which `push.default` can make one of another name."""
        if source in ("HEAD", "@"):
            return self.branch
        pushed_to = await read_git(
            self.folder, "for-each-ref", "--format=%(push)", f"refs/heads/{source}"
        )
        prefix = f"refs/remotes/{self.remote}/"
        if pushed_to.startswith(prefix):
            return pushed_to.removeprefix(prefix)
        return source


def _listed(heading: str, found: Commits) -> str:
    if not found.total:
        return f"{heading}."
    return "\n".join([f"{heading}:", *found.lines()])
