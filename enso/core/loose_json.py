"""Reading JSON whose shape nobody promises. A value of an unexpected type counts as absent."""

from typing import Any

Record = dict[str, Any]


def as_record(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""
