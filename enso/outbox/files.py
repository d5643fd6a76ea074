"""Copies of the files that wait to be sent, since the originals may change or go."""

import os
import shutil
from pathlib import Path

from enso.home.paths import Home


def keep(home: Home, original: Path) -> Path:
    copy = _spool(home) / os.urandom(8).hex() / original.name
    copy.parent.mkdir(parents=True)
    try:
        with original.open("rb") as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
            target.flush()
            os.fsync(target.fileno())
    except OSError:
        shutil.rmtree(copy.parent)
        raise
    return copy


def overflow_path(home: Home, id: int) -> Path:
    """Where a message that is too long for the chat is written, to be sent as a file."""
    return _spool(home) / f"message-{id}" / "message.md"


def release(home: Home, file: Path | str | None) -> None:
    """Remove a copy. A terminal is given the original's path, which is not ours to remove."""
    if file and Path(file).parent.parent == _spool(home):
        shutil.rmtree(Path(file).parent, ignore_errors=True)


def _spool(home: Home) -> Path:
    return home.runtime / "outbox"
