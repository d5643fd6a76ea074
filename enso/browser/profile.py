"""A profile's directory, and the Chrome that is using it."""

import os
from contextlib import suppress
from pathlib import Path

import psutil
from attrs import frozen

from enso.core.errors import EnsoError
from enso.core.text import KEBAB
from enso.home.paths import Home


@frozen
class Profile:
    home: Home
    name: str

    def __attrs_post_init__(self) -> None:
        if not KEBAB.fullmatch(self.name) or len(self.name) > 64:
            raise EnsoError(
                f"{self.name[:80]!r} is not a profile name.",
                hint="Use up to 64 lowercase letters, digits and single hyphens, like personal.",
            )

    @property
    def path(self) -> Path:
        return browser_root(self.home) / "profiles" / self.name

    @property
    def output(self) -> Path:
        return browser_root(self.home) / "output" / self.name

    @property
    def log(self) -> Path:
        return browser_root(self.home) / "state" / f"{self.name}.log"

    @property
    def lock(self) -> Path:
        return self.log.with_suffix(".lock")

    @property
    def flag(self) -> str:
        return f"--user-data-dir={self.path}"

    def prepare(self) -> None:
        """Create the directory for its owner alone, since a profile holds live sign-ins."""
        self.home.require()
        for folder in (browser_root(self.home), self.path, self.output, self.log.parent):
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o700)

    def chrome(self) -> psutil.Process | None:
        """Find the Chrome that has this profile open.

        Chrome names its process in a link. A crash leaves that behind, and the pid may be reused.
        """
        with suppress(OSError, ValueError, psutil.Error):
            pid = int(os.readlink(self.path / "SingletonLock").rpartition("-")[2])
            if f"{self.flag} " in command_line(process := psutil.Process(pid)):
                return process
        return None

    def is_open(self) -> bool:
        """Whether a person's Chrome has it. Playwright drives its own through a pipe."""
        chrome = self.chrome()
        return chrome is not None and "--remote-debugging-pipe" not in command_line(chrome)

    def require_no_window(self) -> None:
        if self.is_open():
            raise EnsoError(
                f"{self.name} is open for a person, and no agent can use it meanwhile.",
                hint=f"Once they have finished: enso browser close {self.name}",
            )

    def clear_leftovers(self) -> None:
        """Remove stale locks, with which Chrome would take the profile to be open elsewhere."""
        for name in ("SingletonLock", "SingletonSocket", "SingletonCookie"):
            (self.path / name).unlink(missing_ok=True)


def browser_root(home: Home) -> Path:
    return home.root / "browser"


def find_profiles(home: Home) -> list[Profile]:
    found = sorted((browser_root(home) / "profiles").glob("*/"))
    return [Profile(home, p.name) for p in found if p.is_dir() and KEBAB.fullmatch(p.name)]


def command_line(process: psutil.Process) -> str:
    """Return a process's command line as one string, which is how Chrome rewrites its own."""
    try:
        return "".join(f"{argument} " for argument in process.cmdline())
    except (psutil.Error, SystemError):  # The second is how macOS sometimes refuses.
        return ""
