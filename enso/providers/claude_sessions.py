"""Claude Code's sessions, which are files under its own folder."""

import re
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import trio
from attrs import evolve

from enso.core.loose_json import as_record
from enso.providers.launch import UUID, Launch
from enso.providers.model import Usage
from enso.providers.protocols.one_shot import OneShot
from enso.providers.session_files import is_running, last_records, read_json
from enso.providers.sessions import MAX_LISTED, ListedSession, Sessions

_TITLES = ("customTitle", "aiTitle", "lastPrompt")  # The best comes first.
_LONGEST_NAME = 200


class ClaudeSessions(Sessions):
    async def recent(self) -> list[ListedSession]:
        return await trio.to_thread.run_sync(self._read_folder)

    def totals(self, session: ListedSession) -> Usage:
        for record in last_records(session.file, "totalCostUSD"):
            match record:
                case {"type": "cost-state", "totalCostUSD": float(cost)}:
                    return Usage(cost_usd=cost)
        return Usage()

    def is_open_elsewhere(self, id: str, *, is_warm: bool) -> bool:
        """This reads the files behind `claude agents`, which is too slow to run for each turn."""
        holders = 0
        for path in self._root.glob("sessions/*.json"):
            match read_json(path):
                case {"sessionId": session, "pid": pid} if session == id and is_running(pid):
                    holders += 1
        return holders > int(is_warm)

    def desk_spoke_last(self, id: str) -> bool:
        for path in self._transcripts(id):
            for record in last_records(path, "entrypoint"):
                match record:
                    case {"type": "user" | "assistant", "entrypoint": str(name)}:
                        return name == "cli"
        return False

    async def fork(self, id: str) -> str:
        """It forks only on the way to a prompt, so it is given one that needs no model."""
        copy = str(uuid.uuid4())
        args = ["--fork-session", "--session-id", copy, *self.launch.args]
        launch = evolve(self.launch, resume=id, prompt="/cost", args=args)
        await self.run(OneShot(self.provider, launch))
        return copy

    @property
    def _root(self) -> Path:
        return self.launch.cli_folder("CLAUDE_CONFIG_DIR", ".claude")

    def _transcripts(self, id_pattern: str) -> list[Path]:
        folders = project_folders(self.launch)
        return [path for folder in folders for path in folder.glob(f"{id_pattern}.jsonl")]

    def _read_folder(self) -> list[ListedSession]:
        changed = {}
        for path in self._transcripts("*"):
            with suppress(OSError):
                if UUID.fullmatch(path.stem):
                    changed[path] = datetime.fromtimestamp(path.stat().st_mtime, UTC)
        newest = sorted(changed, key=changed.__getitem__)[-MAX_LISTED:]
        return [ListedSession(path.stem, _title(path), changed[path], str(path)) for path in newest]


def project_folders(launch: Launch) -> list[Path]:
    """Where it keeps the sessions of the launch's directory."""
    name = re.sub(r"[^A-Za-z0-9]", "-", str(launch.cwd))
    if len(name) > _LONGEST_NAME:  # Such a name is cut, and ends in a hash.
        name = f"{name[:_LONGEST_NAME]}*"
    return list(launch.cli_folder("CLAUDE_CONFIG_DIR", ".claude").glob(f"projects/{name}"))


def _title(path: Path) -> str:
    latest: dict[str, object] = {}
    for record in last_records(path, *_TITLES):
        latest = as_record(record) | latest
    for key in _TITLES:
        if latest.get(key):
            return str(latest[key])
    return ""
