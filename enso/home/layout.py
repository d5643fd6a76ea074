"""The fixed layout of a home and of a workspace: what is missing, and how to put it there."""

import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from attrs import frozen

from enso.core.errors import EnsoError
from enso.core.files import write_atomic
from enso.core.folders import is_repository
from enso.home.bundles import BUNDLED, install_bundled_files
from enso.home.paths import Home, check_workspace_name

_LINKS = {"CLAUDE.md": "AGENTS.md", ".claude/skills": "../skills", ".agents/skills": "../skills"}
_WORKSPACE_NOTE = """# Workspace: {name}

Say here what this workspace is for and how to work in it. Every turn and job here reads it.
"""


@frozen
class Fault:
    """Something out of place. `repair` is None if mending it would delete something."""

    path: Path
    problem: str
    repair: Callable[[], object] | None = None


def prepare_home(home: Home, *, refresh: bool = False) -> list[str]:
    """Create whatever a home lacks and return the paths. Only `refresh` replaces anything."""
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.runtime.mkdir(mode=0o700, exist_ok=True)
    made = install_bundled_files(home, refresh=refresh)
    faults = list(home_faults(home))
    if not home.workspace_names() or not home.config.exists():
        faults += workspace_faults(home.workspaces / "default")
    for fault in faults:
        if fault.repair and not os.path.lexists(fault.path):
            fault.repair()
            made.append(str(fault.path.relative_to(home.root)))
    return made


def ensure_workspace(home: Home, name: str) -> bool:
    """Create a workspace unless it exists. Returns whether it is new."""
    path = home.workspaces / check_workspace_name(name)
    if path.exists():
        return False
    for fault in workspace_faults(path):
        if fault.repair:
            fault.repair()
    return True


def write_launcher(home: Home) -> None:
    """Write the `enso` that started programs find on their PATH, in a folder of its own."""
    path = home.bin / "enso"
    script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -I -m enso "$@"\n'
    if not path.exists() or path.read_text() != script:
        write_atomic(path, script, 0o755)


def home_faults(home: Home) -> Iterator[Fault]:
    folders = (home.skills, home.knowledge, home.workspaces, home.jobs, home.heartbeat, home.cache)
    yield from _folders(*folders)
    yield from _folders(home.secrets, mode=0o700)
    yield from _instructions(home.root, (BUNDLED / "AGENTS.md").read_text("utf-8"))
    if not is_repository(home.root):
        problem = "is missing, so agents cannot find the home's instructions and skills"
        yield Fault(home.root / ".git", problem, partial(_git_init, home.root))


def workspace_faults(root: Path) -> Iterator[Fault]:
    yield from _folders(*(root / name for name in ("skills", "knowledge", "drafts", "uploads")))
    yield from _instructions(root, _WORKSPACE_NOTE.format(name=root.name))
    if is_repository(root):
        yield Fault(root / ".git", "makes this a Git repository and hides the home's instructions")


def _folders(*paths: Path, mode: int = 0o777) -> Iterator[Fault]:
    for path in paths:
        if not os.path.lexists(path):
            yield Fault(path, "is missing", partial(path.mkdir, mode, parents=True, exist_ok=True))
        elif not path.is_dir():
            yield Fault(path, "should be a directory")


def _instructions(root: Path, text: str) -> Iterator[Fault]:
    if not os.path.lexists(root / "AGENTS.md"):
        yield Fault(
            root / "AGENTS.md", "is missing", partial(write_atomic, root / "AGENTS.md", text)
        )
    for name, target in _LINKS.items():
        link = root / name
        if link.is_symlink() and link.resolve() == (link.parent / target).resolve():
            continue
        blocked = (link.exists() and not link.is_symlink()) or link.parent.is_file()
        repair = None if blocked else partial(_relink, link, target)
        yield Fault(link, f"should be a link to {target}", repair)


def _relink(link: Path, target: str) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    draft = link.with_name(f".{link.name}.{os.urandom(4).hex()}")
    draft.symlink_to(target)
    draft.replace(link)


def _git_init(root: Path) -> None:
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        subprocess.run(
            ["git", "init", "--template=", root], env=env, check=True, capture_output=True
        )
    except (OSError, subprocess.CalledProcessError):
        raise EnsoError(
            f"Could not make {root} a Git repository.", hint="Install Git, then run: enso init"
        ) from None
