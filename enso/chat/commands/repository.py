"""The repository in which a conversation works, and the command `repo`."""

import os
from functools import partial
from pathlib import Path

from enso.chat import session_store
from enso.chat.commands.base import Command, Result, prefix_of, words_of
from enso.chat.model import ChatTurn
from enso.chat.uncommitted import Checkout
from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.core.folders import is_inside, is_repository, resolved
from enso.core.git import shown
from enso.core.text import as_code, one_line, well_formed
from enso.engine import Env
from enso.engine.callers import REPOSITORY
from enso.home.paths import Home

MAX_OFFERED = 10
MAX_PATH = 4096
# For a CLI that still asks about commands. Staging only prepares a commit.
EVERYDAY_RULES = ("shell:git add", "shell:git status")
_QUOTES = "\"'`“”‘’"


def folder_of(home: Home, turn: ChatTurn) -> Path:
    """The turn's working directory."""
    if not turn.repository:
        return home.workspace(turn.workspace)
    path = Path(turn.repository)
    if not _is_still_there(path):
        raise EnsoError(
            f"The repository {as_code(turn.repository)} is no longer there.",
            hint="Send `!repo PATH` to choose another, or `!repo off` to work in the workspace.",
        )
    return path


def _is_still_there(path: Path) -> bool:
    """A link put in a repository's place would lead the agent to a folder that nobody chose."""
    return resolved(path) == path and is_repository(path)


def variables_of(turn: ChatTurn) -> dict[str, str]:
    """What tells an agent's process, and the guard, that the repository is its own."""
    if turn.repository:
        return {REPOSITORY: turn.repository}
    return {}


@Command(
    "repo", "work in a repository, by its path or name, or `off`", takes_words=True, in_order=True
)
async def repo(env: Env, turn: ChatTurn) -> Result:
    choose = partial(session_store.choose_repository, conversation=turn.conversation)
    words = words_of(turn)
    if words.lower() == "off":
        reply = f"This conversation works in its workspace, {turn.workspace}."
        return Result(reply, partial(choose, path=""))
    named = _named(env.config, await env.db.read(session_store.used_repositories))
    if not words:
        return Result(_overview(turn, named))
    root = await _root_of(_meant(words, named), env.home)
    branch = await Checkout(root).branch()
    reply = f"This conversation works in {as_code(str(root))}, on {as_code(branch)}."
    return Result(reply, partial(choose, path=str(root)))


def _named(config: Config, used: list[str]) -> list[tuple[str, Path]]:
    """Each name that stands for a repository, with its path."""
    named = []
    for key, project in config.projects.items():
        if project.repo_path:
            path = resolved(project.repo_path)
            named += [(key, path), (project.name, path), (path.name, path)]
    return named + [(path.name, path) for path in map(Path, used) if _is_still_there(path)]


def _overview(turn: ChatTurn, named: list[tuple[str, Path]]) -> str:
    command = f"{prefix_of(turn)}repo"
    if turn.repository:
        where = f"This conversation works in {as_code(turn.repository)}."
    else:
        where = f"This conversation works in its workspace, {turn.workspace}."
    first_names: dict[Path, str] = {}
    for name, path in named:
        first_names.setdefault(path, name)
    lines = [f"- {as_code(name)}: {as_code(str(path))}" for path, name in first_names.items()]
    how = f"Send `{command} PATH` or `{command} NAME` to choose a repository, or `{command} off`."
    return "\n\n".join(filter(None, [where, "\n".join(lines[:MAX_OFFERED]), how]))


def _meant(words: str, named: list[tuple[str, Path]]) -> Path:
    """The folder that a name or a path stands for. A relative path starts at the user's home."""
    if len(words) > MAX_PATH:
        raise EnsoError("That is too long to be a path.")
    bare = words.strip(_QUOTES)
    paths = {path for name, path in named if name.casefold() == bare.casefold()}
    if len(paths) > 1:
        listed = ", ".join(as_code(str(path)) for path in sorted(paths))
        raise EnsoError(f"Several repositories have that name: {listed}.", hint="Give the path.")
    if paths:
        return paths.pop()
    # A path that was copied from a shell may be quoted, or have its spaces escaped.
    for spelling in (words, bare, bare.replace("\\ ", " ")):
        path = resolved(Path.home() / os.path.expanduser(spelling.replace("\0", "")))
        if spelling and os.path.isdir(path):
            return path
    raise EnsoError(
        f"{as_code(one_line(bare))} is not a folder, a project or a repository used before.",
        hint="Give a path on Enso's machine, such as `~/src/shop`.",
    )


async def _root_of(folder: Path, home: Home) -> Path:
    """The top of the repository that a folder lies in."""
    if well_formed(str(folder)) != str(folder):
        raise EnsoError(f"The path {as_code(shown(str(folder)))} is not UTF-8.", hint="Rename it.")
    root = next(filter(is_repository, (folder, *folder.parents)), None)
    # A user's home that is under Git is not what they mean by a folder in it.
    if root is None or (root != folder and root == resolved(Path.home())):
        raise EnsoError(f"{as_code(str(folder))} is not in a Git repository.")
    if is_inside(home.root, [root]):
        raise EnsoError(
            f"The repository {as_code(str(root))} holds Enso's own settings and secrets, so an "
            "agent cannot be given it."
        )
    top = await Checkout(root).git("rev-parse", "--show-toplevel")
    if not os.path.samefile(top, root):
        raise EnsoError(
            f"{as_code(str(root))} keeps its files elsewhere, in {as_code(shown(top))}."
        )
    return resolved(top)  # Git has the true letter case, where the disk ignores it.
