"""The paths of a server that an agent can change, by which it could run code outside a sandbox."""

import os
import re
from pathlib import Path

import apsw

from enso.authority.rules import Rule
from enso.authority.store import list_grants
from enso.core.folders import is_inside, resolved
from enso.engine import Env
from enso.engine.callers import own_folders
from enso.servers.model import Server


async def editable_folders(env: Env) -> list[Path]:
    home = env.home
    folders = [home.workspaces, home.cache / "sandbox", *own_folders(home, env.caller.variables)]
    if env.caller.agent and env.caller.agent.temporary:
        folders.append(env.caller.agent.temporary)
    for project in env.config.projects.values():
        if project.repo_path:
            worktrees = project.repo_path / os.path.expanduser(project.worktree_root)
            folders += [project.repo_path, worktrees]
    return folders + await env.db.read(_opened_to_agents)


def _opened_to_agents(db: apsw.Connection) -> list[Path]:
    """The repositories that chats have worked in, and the paths of `write:` grants."""
    paths = [str(path) for (path,) in db.execute("SELECT path FROM _enso_repositories")]
    rules = [Rule.parse(grant.rule) for grant in list_grants(db)]
    paths += [os.path.expanduser(rule.value) for rule in rules if rule.kind == "write"]
    return [Path(path) for path in paths if os.path.isabs(path)]


def editable_paths(server: Server, folders: list[Path]) -> list[str]:
    """Those that its command or variables name, as whole words or as in `--config=PATH`."""
    words = [*server.command, *server.variables.values()]
    parts = [part for word in words for part in (word, *re.split(r"[\s=:'\"]+", word))]
    paths = [path for path in map(os.path.expanduser, parts) if os.path.isabs(path)]
    return [path for path in dict.fromkeys(paths) if _is_editable(Path(path), folders)]


def _is_editable(path: Path, folders: list[Path]) -> bool:
    """A link that leads out of such a folder counts too, since an agent can point it elsewhere."""
    return any(is_inside(resolved(each), folders) for each in (path, *path.parents))
