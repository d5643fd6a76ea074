"""Running Git."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from enso.core import processes
from enso.core.redact import hide_secrets

OPTIONS: dict[str, Any] = {"timeout": 600, "max_output": 64 * 1024 * 1024, "exact": True}
NO_HOOKS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")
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


def shown(output: str) -> str:
    r"""Make Git's output fit to store or send: no secrets, and `\xe9` for a stray byte."""
    return hide_secrets(os.fsencode(output).decode(errors="backslashreplace"))
