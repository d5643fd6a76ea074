"""The records that releases and updates leave on disk."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from attrs import Factory, frozen

from enso.core.errors import EnsoError
from enso.core.files import sha256
from enso.core.place import Place

if TYPE_CHECKING:
    from packaging.version import Version

BASE = "base"  # The requirements of an install without extras.

Step = Literal["staged", "closed", "drained", "snapshot", "switched", "verified"]
State = Literal["running", "succeeded", "refused", "deferred", "rolled_back"]


def precedence(version: str) -> "Version":
    """A release's version, in a form that compares. It also names a folder, so it must be plain."""
    from packaging.version import InvalidVersion, Version  # Only an update compares versions.

    with suppress(InvalidVersion):
        if len(version) <= 40 and version == version.strip():
            return Version(version)
    raise EnsoError(f"{version[:40]!r} is not a release version, like 1.4.0.")


def trial_passed(version: str) -> str:
    """The line by which a release tells any earlier one's updater that its trial really ran."""
    return f"Enso {version} has passed its trial."


@frozen
class Artifact:
    file: str
    sha256: str
    size: int

    def __attrs_post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.+-]*", self.file, re.ASCII):
            raise ValueError(f"{self.file[:80]!r} is not a plain file name")


@frozen
class Manifest:
    format: Literal[1]
    version: str
    requires_python: str
    wheel: Artifact
    requirements: dict[str, Artifact]  # A complete pinned list for BASE and for each extra.

    def __attrs_post_init__(self) -> None:
        precedence(self.version)

    def pins(self, extras: list[str]) -> list[Artifact]:
        missing = [name for name in extras or [BASE] if name not in self.requirements]
        if missing:
            raise EnsoError(f"Release {self.version} has no requirements for {missing[0]!r}.")
        return [self.requirements[name] for name in extras or [BASE]]

    def directory(self, extras: list[str]) -> str:
        """The name of the environment, which changes with anything installed in it."""
        content = sha256(" ".join(each.sha256 for each in (self.wheel, *self.pins(extras))))
        return f"{self.version}-{content[:12]}"


@frozen
class Install:
    """The managed install, as runtime/install.json records it."""

    version: str
    release: str
    feed: str
    extras: list[str]
    launcher: Path


@frozen
class Update:
    """The latest update, as runtime/update.json records it. `steps` are those it has completed."""

    id: str
    before: Install
    after: Install
    started_at: datetime
    helper: str  # The process that is answerable for it.
    patience: int  # Seconds to wait for accepted work.
    report_to: Place | None = None
    state: State = "running"
    steps: list[str] = Factory(list)
    reason: str = ""
    ended_at: datetime | None = None

    @property
    def summary(self) -> str:
        old = self.before.version
        new = self.after.version
        if new == old:
            new += " (another build)"
        sentence = {
            "running": f"Enso is updating from {old} to {new}.",
            "succeeded": f"Enso was updated from {old} to {new}.",
            "refused": f"Enso {new} was not installed, and {old} is unchanged.",
            "deferred": f"The update to {new} was put off, and {old} is unchanged.",
            "rolled_back": f"The update to {new} failed; Enso {old} and its data were restored.",
        }[self.state]
        return f"{sentence} {self.reason}".strip()


@frozen
class Daemon:
    """The running service's state, as it writes it to runtime/daemon.json."""

    pid: int
    owner: str
    version: str
    mode: str
    ready: bool
    admitting: bool
    accepted: list[str]
    build: str = ""  # Releases before 0.3 do not state it.


@frozen
class UpdateEnded:
    """An update may have ended."""
