"""The contents of files, kept by their hashes in a folder that no sandbox holds."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from enso.core.files import sha256
from enso.home.paths import Home


class Vault:
    """Nothing here waits for the disk, so what is read is checked. Its methods block."""

    def __init__(self, home: Home) -> None:
        self.folder = home.runtime / "history"
        self.lock = self.folder / "lock"  # It is shared while adding, and held alone to remove.
        self.baselines = self.folder / "baselines"  # Each folder as it was last seen.
        self.watches = self.folder / "watches"  # How folders were when work in them began.
        self._contents = self.folder / "contents"

    def keep(self, data: bytes) -> str:
        digest = sha256(data)
        path = self._path(digest)
        with suppress(FileNotFoundError):
            if path.stat().st_size == len(data):
                return digest
        write(path, data)
        return digest

    def read(self, digest: str) -> bytes | None:
        with suppress(FileNotFoundError):
            data = self._path(digest).read_bytes()
            if sha256(data) == digest:
                return data
        return None

    def digests(self) -> Iterator[str]:
        return (path.name for path in self._contents.glob("*/*"))

    def remove(self, digest: str) -> None:
        self._path(digest).unlink(missing_ok=True)

    def _path(self, digest: str) -> Path:
        return self._contents / digest[:2] / digest


def write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    draft = path.with_name(f"{path.name}.{os.urandom(4).hex()}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_json(path: Path) -> Any:
    """None if the file is missing, or was cut short."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
