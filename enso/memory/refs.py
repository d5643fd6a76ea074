"""Finding a message, an episode or a note by the id that a person types."""

import re

import apsw

from enso.core.errors import EnsoError
from enso.memory.model import Kind, Reader
from enso.memory.search import Item, load


def tidy(ref: str) -> str:
    return ref.strip().upper().removeprefix("#")


def get(db: apsw.Connection, ref: str, reader: Reader) -> Item | None:
    """Look up a message by its number, an episode as E12, or a note as N7."""
    kind, id = _parse(ref)
    found = load(db, kind, [id], reader)
    return found[0] if found else None


def find(db: apsw.Connection, ref: str, reader: Reader) -> Item:
    """Look up something that must exist."""
    item = get(db, ref, reader)
    if item is None:
        kind, _ = _parse(ref)
        raise EnsoError(f"There is no {kind[:-1]} {ref}.", hint="Find ids with: enso memory search")
    return item


def find_own(db: apsw.Connection, ref: str, reader: Reader) -> Item:
    """Look up something that the reader may change."""
    item = find(db, ref, reader)
    if not reader.owns(item.workspace):
        raise EnsoError(f"{ref} is only lent by {item.workspace}, so it cannot be changed here.")
    return item


def _parse(ref: str) -> tuple[Kind, int]:
    parts = re.fullmatch(r"([EN]?)-?([0-9]{1,18})", ref)
    if not parts:
        raise EnsoError(
            f"{ref[:40]!r} is not an id.",
            hint="Write a message's number, E12 for an episode, or N7 for a note.",
        )
    kinds: dict[str, Kind] = {"E": "episodes", "N": "notes", "": "messages"}
    return kinds[parts[1]], int(parts[2])
