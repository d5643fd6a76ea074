"""Running Git."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import trio
from attrs import frozen

from enso.core import processes
from enso.core.errors import EnsoError
from enso.core.redact import hide_secrets
from enso.core.text import as_code, one_line

OPTIONS: dict[str, Any] = {"timeout": 600, "max_output": 64 * 1024 * 1024, "exact": True}
NO_HOOKS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")
PATIENCE = 15  # Seconds for each command that only reads.
MAX_COMMITS = 10  # That are named in a list.
# Git would otherwise run the repository's own programs, leave a shared index in it, or show the
# history as an agent has redrawn it and not as it would be pushed.
_ONLY_READING = (
    *NO_HOOKS,
    *("-c", "core.splitIndex=false", "-c", "core.commitGraph=false", "--no-replace-objects"),
)
_NO_GRAFTS = {"GIT_GRAFT_FILE": f"{os.devnull}/none"}
# Set when Enso is called from a Git hook, and they would point every command at that repository.
_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_QUIET = {"GIT_TERMINAL_PROMPT": "0", "GIT_EDITOR": "true", "GIT_OPTIONAL_LOCKS": "0"}


def git_environment(inherited: Mapping[str, str]) -> dict[str, str]:
    """An environment in which Git asks nothing, and goes by its working directory."""
    return {name: value for name, value in inherited.items() if name not in _ELSEWHERE} | _QUIET


async def run_git(
    args: Sequence[str | Path], cwd: Path, env: Mapping[str, str], stdin: str = ""
) -> processes.Finished:
    """Run Git. Its stdout names files exactly, so a person gets only what `shown` makes of it."""
    return await processes.run(["git", *map(str, args)], cwd=cwd, env=env, stdin=stdin, **OPTIONS)


async def read_git(
    root: Path, *args: str, variables: Mapping[str, str] | None = None, stdin: str = ""
) -> str:
    """What a command prints in a repository in which an agent works. Raises if it fails."""
    env = git_environment(os.environ) | _NO_GRAFTS | dict(variables or {})
    with trio.move_on_after(PATIENCE):
        done = await run_git([*_ONLY_READING, *args], root, env, stdin)
        if done.ok and not done.cut:
            return done.stdout.removesuffix("\n")
        said = one_line(done.stderr, 400) or "it printed too much"
        raise EnsoError(f"`git {args[0]}` failed in {as_code(str(root))}: {said}")
    raise EnsoError(f"`git {args[0]}` took more than {PATIENCE} seconds.")


@frozen
class Commits:
    total: int
    newest: list[str]  # Each as its short id and its subject.

    def lines(self) -> list[str]:
        left_out = self.total - len(self.newest)
        if left_out > 0:
            return [*self.newest, f"and {left_out:,} more"]
        return self.newest


async def commits(root: Path, *revisions: str) -> Commits:
    """The commits that these words select. `log` could have a program check their signatures."""
    total = await read_git(root, "rev-list", "--count", *revisions, "--")
    options = (f"--max-count={MAX_COMMITS}", "--oneline")
    listing = await read_git(root, "rev-list", *options, *revisions, "--")
    newest = [one_line(shown(line), 100) for line in listing.split("\n") if line]
    return Commits(int(total), newest)


async def commit_named(root: Path, name: str) -> str:
    """The id of the commit that has this name, or nothing if none has."""
    try:
        id = await read_git(root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    except EnsoError:
        return ""
    return id if id.isalnum() else ""  # For `^main` it prints `^` and an id.


def shown(output: str) -> str:
    r"""Make Git's output fit to store or send: no secrets, and `\xe9` for a stray byte."""
    return hide_secrets(os.fsencode(output).decode(errors="backslashreplace"))
