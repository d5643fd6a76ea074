"""Between model values and SQLite's.

Going in, a datetime is bound as Unix milliseconds, a Place or Path as text, and a list, dict or
attrs value as JSON. Coming out, each column fills the field of its name.
"""

import json
from datetime import datetime
from functools import cache
from pathlib import PurePath
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import apsw
import attrs
import cattrs

from enso.core.documents import to_json
from enso.core.place import Place
from enso.core.times import from_ms, to_ms

T = TypeVar("T")

# Lenient, unlike the converter for documents: Enso wrote these values, perhaps in an older release.
_converter = cattrs.Converter(detailed_validation=False)
_converter.register_structure_hook(Place, lambda text, _: Place.parse(text))
_converter.register_structure_hook(
    datetime, lambda at, _: from_ms(at) if isinstance(at, int) else datetime.fromisoformat(at)
)
_terse = cattrs.Converter(omit_if_default=True)
_terse.register_unstructure_hook(datetime, to_ms)


def bind(_cursor: apsw.Cursor, _index: int, value: object) -> int | str:
    if isinstance(value, datetime):
        return to_ms(value)
    if isinstance(value, Place | PurePath):
        return str(value)
    return to_json(value)


def without_defaults(value: object) -> str:
    """An attrs value as short JSON, for a column that every turn fills. `fetch` reads it too."""
    return json.dumps(_terse.unstructure(value), separators=(",", ":"))


def fetch(db: apsw.Connection, cls: type[T], sql: str, bindings: Any = None) -> list[T]:
    """Run a statement and return its rows as `cls` values. Spare columns are ignored."""
    cursor = db.execute(sql, bindings)
    try:
        names = [column[0] for column in cursor.get_description()]
    except apsw.ExecutionCompleteError:
        return []
    nested = _json_fields(cls)  # type: ignore[arg-type]
    return [
        _converter.structure(
            {
                name: json.loads(value) if name in nested and value is not None else value
                for name, value in zip(names, row, strict=True)
            },
            cls,
        )
        for row in cursor
    ]


def fetch_one(db: apsw.Connection, cls: type[T], sql: str, bindings: Any = None) -> T | None:
    rows = fetch(db, cls, sql, bindings)
    return rows[0] if rows else None


def scalar(db: apsw.Connection, sql: str, bindings: Any = None) -> Any:
    """The first column of the first row, or None."""
    rows = db.execute(sql, bindings).fetchall()
    return rows[0][0] if rows else None


@cache
def _json_fields(cls: Any) -> frozenset[str]:
    def nested(kind: Any) -> bool:
        if get_origin(kind) in (list, dict, tuple):
            return True
        return (attrs.has(kind) and kind is not Place) or any(map(nested, get_args(kind)))

    return frozenset(field.name for field in attrs.fields(cls) if nested(field.type))


def with_fields(value: T, given: dict[str, Any]) -> T:
    """A copy of an attrs value in which some fields have been replaced by these, from JSON."""
    types = get_type_hints(type(value))
    changes = {name: _converter.structure(each, types[name]) for name, each in given.items()}
    return attrs.evolve(value, **changes)  # type: ignore[misc]
