"""Tables, their schemas and the results of statements."""

from typing import Any, Literal

from attrs import Factory, frozen

RESERVED = "_enso_"
Params = list[Any] | dict[str, Any] | None


@frozen
class Table:
    """A table or view. It is `missing` if it is registered but another program has dropped it."""

    name: str
    kind: Literal["table", "view", "missing"]
    registered: bool
    title: str
    description: str


@frozen
class Column:
    name: str
    type: str
    not_null: bool
    default: str | None
    primary_key: bool


@frozen
class Schema:
    table: Table
    sql: str
    columns: list[Column]
    indexes: list[str]
    triggers: list[str]


@frozen
class Rows:
    columns: list[str] = Factory(list)
    rows: list[list[Any]] = Factory(list)
    truncated: bool = False


@frozen
class Executed:
    """The result of a script. `columns` and `rows` are its last statement's, as with RETURNING."""

    statements: int
    changes: int
    columns: list[str]
    rows: list[list[Any]]
    truncated: bool


def is_reserved(name: str) -> bool:
    return name.lower().startswith(RESERVED)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
