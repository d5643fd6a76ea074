"""runtime/: the installed releases, and what the service and the updater tell each other."""

import json
import os
import re
import shlex
import shutil
import sys
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import cattrs

from enso.core import lineage
from enso.core.documents import to_json
from enso.core.errors import EnsoError
from enso.core.files import write_atomic
from enso.core.place import Place
from enso.home.paths import Home
from enso.home.version import installed_build
from enso.install.durable import sync
from enso.install.model import Daemon, Install, Update

T = TypeVar("T")

# Unknown keys are ignored: two releases read each other's records.
_converter = cattrs.Converter(detailed_validation=False)
_converter.register_structure_hook(Place, lambda text, _: Place.parse(text))
_converter.register_structure_hook(datetime, lambda text, _: datetime.fromisoformat(text))

_LAUNCHER = """#!/bin/sh
# Enso's stable launcher. Until an update has ended, the release from before it is in charge.
home={home}
name=current
[ -e "$home/runtime/maintenance.json" ] && [ -e "$home/runtime/previous" ] && name=previous
# Resolved now, or a running process would import from whichever release came next.
release=$(cd -P "$home/runtime/$name" 2>/dev/null && pwd) || {{
    echo "Error: Enso was installed in $home/runtime, and is no longer there." >&2
    echo "Install it again. In its clone, run: make install" >&2
    exit 1
}}
ENSO_HOME=${{ENSO_HOME:-$home}} exec "$release/bin/python" -I -m enso "$@"
"""


class Runtime:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.root = home.runtime
        self.releases = self.root / "releases"
        self.operations = self.root / "operations"
        self.current = self.root / "current"
        self.previous = self.root / "previous"
        self.own_feed = self.root / "feed"  # Where a clone's release is built.
        self.update_lock = self.root / "update.lock"

    def installed(self) -> Install | None:
        return _read(self.root / "install.json", Install)

    def managed(self) -> Install:
        install = self.installed()
        if install:
            return install
        raise EnsoError(
            "This Enso is not a managed install, so it cannot update itself.",
            hint="To upgrade it and make it one, run in a clone: make install",
        )

    def select(self, install: Install) -> None:
        self.point(self.current, install.release)
        write_atomic(self.root / "install.json", to_json(install), 0o600)
        sync(self.root)

    def remove_releases(self) -> list[Path]:
        """Delete the install and its tools, and return the folders. Snapshots stay."""
        for name in ("install.json", "update.json", self.current.name, self.previous.name):
            (self.root / name).unlink(missing_ok=True)
        others = (self.root / name for name in ("tools", "python", "cache/downloads"))
        folders = [path for path in (self.releases, self.own_feed, *others) if path.exists()]
        for folder in folders:
            shutil.rmtree(folder)
        return folders

    def is_from_clone(self, install: Install) -> bool:
        return Path(install.feed).parent == self.own_feed

    def point(self, link: Path, release: str) -> None:
        draft = link.with_suffix(".draft")
        draft.unlink(missing_ok=True)
        draft.symlink_to(f"{self.releases.name}/{release}")
        draft.replace(link)

    def write_launcher(self, path: Path) -> None:
        script = _LAUNCHER.format(home=shlex.quote(str(self.home.root)))
        # A link here leads to the program of another install, which must stay as it is.
        write_atomic(path, script, 0o755, follow_link=False)

    @staticmethod
    def home_of_launcher(path: Path) -> Path | None:
        """Return the home whose install the file launches, if it is a launcher."""
        if path.is_symlink() or not path.is_file():
            return None
        with path.open("rb") as file:
            found = re.search(rb"(?s)stable launcher.*?\nhome=(.*)\nname=current", file.read(8192))
        return Path(shlex.split(os.fsdecode(found[1]))[0]) if found else None

    def python(self, release: str) -> Path:
        return self.releases / release / "bin" / "python"

    def command(self) -> list[str]:
        """Return the command line that starts whichever release is selected when it is run."""
        install = self.installed()
        shared = install or _install_of_this_process()
        if shared and shared.launcher.exists():
            return [str(shared.launcher)]
        if install:
            python = self.python(install.release)
        else:
            python = Path(sys.executable)
        return [str(python), "-I", "-m", "enso"]

    def build(self) -> str | None:
        """Return the build that the service would run if it were started now."""
        return installed_build(self.current if self.installed() else None)

    def outdated_service(self) -> Daemon | None:
        """Return the running service if other code has been installed since it started."""
        daemon = self.daemon()
        if daemon is None or self.unfinished():
            return None
        build = self.build()
        if build is None or daemon.build == build:
            return None
        if not daemon.build and build.startswith(f"{daemon.version}+"):
            return None
        return daemon

    def last_update(self) -> Update | None:
        return _read(self.root / "update.json", Update)

    def record(self, update: Update) -> Update:
        """Make this the latest update, durably, and keep a copy with the operation's files."""
        for path in (self.operations / update.id / "journal.json", self.root / "update.json"):
            write_atomic(path, to_json(update), 0o600)
        sync(self.root)
        return update

    def unfinished(self) -> Update | None:
        update = self.last_update()
        if update and (update.state == "running" or self.home.maintenance.exists()):
            return update
        return None

    def abandoned(self) -> Update | None:
        """Return the latest update if its helper died before finishing it."""
        update = self.unfinished()
        if update and not lineage.is_alive(update.helper) and update == self.unfinished():
            return update  # Read twice: the helper may have finished and left in between.
        return None

    def daemon(self) -> Daemon | None:
        """Return the state that the running service has written, if one is running."""
        try:
            daemon = _read(self.home.daemon, Daemon)
        except EnsoError:
            return None  # It is not synced, so a power cut may leave it torn.
        if daemon and lineage.is_alive(daemon.owner):
            return daemon
        return None


def _install_of_this_process() -> Install | None:
    """Return the install that a second home is using, whose updates will delete this release."""
    releases = Path(sys.prefix).parent
    if releases.name != "releases":
        return None
    return _read(releases.parent / "install.json", Install)


def _read(path: Path, cls: type[T]) -> T | None:
    try:
        return _converter.structure(json.loads(path.read_bytes()), cls)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        raise EnsoError(f"{path} is damaged.", hint="Move it aside and try again.") from None
