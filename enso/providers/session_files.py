"""Reading the files in which a CLI keeps its sessions. Whatever is unreadable is passed over."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

TAIL = 256 * 1024  # Bytes. A transcript can be very long, and its latest facts are at its end.


def last_records(path: Path | str, *markers: str) -> Iterator[Any]:
    """The JSON lines near the end of a file that hold one of these words, newest first."""
    try:
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - TAIL))
            lines = file.read(TAIL).splitlines()
    except OSError:
        return
    for line in reversed(lines):
        if any(marker.encode() in line for marker in markers):
            yield _parsed(line)


def read_json(path: Path) -> Any:
    try:
        return _parsed(path.read_bytes())
    except OSError:
        return None


def is_running(pid: object) -> bool:
    return isinstance(pid, int) and pid > 0 and psutil.pid_exists(pid)


def _parsed(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None
