"""Where things are in a home."""

import os
from pathlib import Path

from enso.core.errors import EnsoError
from enso.core.text import KEBAB

BUNDLES = ".bundles.json"


class Home:
    """The paths of a home. It is a plain class, since attrs is slow to import for each command."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.config = root / "config.json"
        self.config_lock = root / ".config.lock"
        self.bundles = root / BUNDLES
        self.db = root / "enso.db"
        self.log = root / "enso.log"
        self.workspaces = root / "workspaces"
        self.skills = root / "skills"
        self.knowledge = root / "knowledge"
        self.jobs = root / "jobs"
        self.heartbeat = root / "heartbeat"
        self.secrets = root / "secrets"
        self.cache = root / "cache"
        self.runtime = root / "runtime"
        self.bin = self.runtime / "bin"
        self.socket = self.runtime / "control.sock"
        self.service_lock = self.runtime / "service.lock"
        self.daemon = self.runtime / "daemon.json"
        self.offline = self.runtime / "offline"  # Present while the offline agent is being tried.
        self.maintenance = self.runtime / "maintenance.json"

    @classmethod
    def locate(cls) -> "Home":
        named = os.environ.get("ENSO_HOME") or "~/.enso"
        return cls(Path(os.path.expanduser(named)).resolve())

    @property
    def exists(self) -> bool:
        return self.workspaces.is_dir()

    def require(self) -> None:
        if not self.exists:
            raise EnsoError(f"There is no Enso home at {self.root}.", hint="Create it: enso init")

    def workspace_names(self) -> list[str]:
        found = self.workspaces.glob("*/")
        return sorted(p.name for p in found if p.is_dir() and KEBAB.fullmatch(p.name))

    def workspace(self, name: str) -> Path:
        """Return a workspace's directory, or raise if there is no such workspace."""
        path = self.workspaces / check_workspace_name(name)
        if not path.is_dir():
            raise EnsoError(
                f"There is no workspace named {name}.",
                hint=f"Create it: enso workspace create {name}",
            )
        return path


def uploads_of(workspace: Path, turn_id: int) -> Path:
    """Where the files that came with a message are saved."""
    return workspace / "uploads" / str(turn_id)


def check_workspace_name(name: str) -> str:
    if not KEBAB.fullmatch(name) or len(name) > 64:
        raise EnsoError(
            f"{name[:80]!r} is not a workspace name.",
            hint="Use up to 64 lowercase letters, digits and single hyphens, like side-project.",
        )
    return name
