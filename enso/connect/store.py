"""The private files in cache/connect. They exist before the database or config.json need to."""

from pathlib import Path
from typing import TypeVar

from enso.connect.model import Pairing, Receipt
from enso.core.documents import parse_json, structure, to_json
from enso.core.files import read_text, write_atomic
from enso.home.paths import Home

T = TypeVar("T", Pairing, Receipt)
_NAMES = {Pairing: "pairing.json", Receipt: "first-reply.json"}


def folder(home: Home) -> Path:
    return home.cache / "connect"


def receive_lock(home: Home) -> Path:
    return folder(home) / "receive.lock"


def listening_mark(home: Home) -> Path:
    """The receiver makes this file once a code that is sent would reach it."""
    return folder(home) / "listening"


def load(home: Home, kind: type[T]) -> T | None:
    path = folder(home) / _NAMES[kind]
    if not path.exists():
        return None
    return structure(parse_json(read_text(path), str(path)), kind, str(path))


def save(home: Home, value: Pairing | Receipt) -> None:
    folder(home).mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomic(folder(home) / _NAMES[type(value)], to_json(value), 0o600)


def discard(home: Home, kind: type[T]) -> None:
    (folder(home) / _NAMES[kind]).unlink(missing_ok=True)
