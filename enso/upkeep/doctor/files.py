"""The doctor's checks of config.json, the home's layout and its folders."""

import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from enso.config.model import Config
from enso.core import disk
from enso.core.findings import Finding
from enso.home.paths import Home
from enso.settings.check import check_config
from enso.workspaces.audit import audit as audit_layout

LOW_DISK = 200 * 1024 * 1024


def configuration(home: Home, config: Config | None) -> Iterator[Finding]:
    if not home.config.exists():
        problem = "There is no config.json, so only the offline agent answers"
        yield Finding("error", "config", problem, "Run: enso setup")
        return
    # Programs are looked for elsewhere, on the service's PATH and not on this one.
    yield from (found for found in check_config(home) if found.area != "providers")
    if config and not config.agent.guard:
        problem = (
            "agent.guard is off, so an agent can use enso to change config.json, schedule "
            "scripts and send any file anywhere, without asking"
        )
        yield Finding("warning", "config", problem, "Run: enso config set agent.guard true")


def layout(home: Home) -> Iterator[Finding]:
    yield from audit_layout(home)
    for path, mode in ((home.config, 0o600), (home.secrets, 0o700)):
        if path.exists() and path.stat().st_mode & 0o077:
            problem = f"{path} holds secrets, and its mode lets other users read it"
            yield Finding("warning", "home", problem, f"Run: chmod {mode:o} '{path}'")
    obstacle = disk.obstacle_to_writing(home.root)
    if obstacle:
        problem = f"Nothing can be saved in the home, because {obstacle.cause}"
        yield Finding("error", "home", problem, obstacle.fix)
    elif shutil.disk_usage(home.root).free < LOW_DISK:
        problem = f"Under {LOW_DISK >> 20} MB are free on the home's disk"
        yield Finding("error", "home", problem, "Free some space.")


def protected_folders(home: Home, config: Config | None, is_service: bool) -> Iterator[Finding]:
    """Check the folders that macOS may close. Only the service knows if it is let in."""
    folders = [home.root, home.knowledge, home.config.resolve().parent]
    folders += (home.workspaces / name for name in home.workspace_names())
    for project in config.projects.values() if config else ():
        if project.repo_path:
            folders.append(project.repo_path)
    reported = set()
    for folder in folders:
        obstacle = disk.macos_protection(folder)
        if obstacle is None or obstacle in reported:
            continue
        if _is_refused(folder):
            problem = f"Enso cannot open {folder}, because {obstacle.cause}"
            yield Finding("error", "service", problem, obstacle.fix)
            reported.add(obstacle)
        elif not is_service:
            problem = f"The service may be unable to open {folder}, because {obstacle.cause}"
            yield Finding("warning", "service", problem, obstacle.fix)
            reported.add(obstacle)


def _is_refused(folder: Path) -> bool:
    try:
        os.listdir(folder)
    except OSError as error:
        return error.errno == errno.EPERM
    return False
