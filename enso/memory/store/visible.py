"""The visibility rules and the filters, as SQL conditions over the bindings of `bound`."""

from typing import Any

from enso.memory.model import Kind, Scope

TABLES: dict[Kind, str] = {
    "messages": "_enso_messages",
    "episodes": "_enso_summaries",
    "notes": "_enso_summaries",
}
_FILTERS = {
    "conversation": "m.conversation = :conversation",
    "transport": "m.transport = :transport",
    "channel": "m.channel = :channel",
    "since": "m.at >= :since",
    "until": "m.at < :until",
}
_IN_GROUP = "m.transport || ':' || m.channel = :group"
_SOURCES = "_enso_citations c JOIN _enso_messages m ON m.id = c.message WHERE c.summary = s.id"


def bound(scope: Scope, **more: object) -> dict[str, Any]:
    filters = {name: getattr(scope, name) for name in _FILTERS}
    reader = {"owner": scope.reader.workspace, "visible": scope.reader.visible}
    reader["group"] = scope.reader.group
    only = scope.workspaces[0] if scope.workspaces else None
    return filters | reader | {"workspaces": scope.workspaces, "only": only} | more


def messages(scope: Scope, *, by_id: bool = False) -> str:
    """Return a condition on `_enso_messages m`.

    With `by_id` the rows are looked up by id, so the condition avoids the other indexes.
    """
    # A unary plus keeps SQLite from choosing the workspace's index over a narrower one.
    if by_id or scope.conversation:
        column = "+m.workspace"
    else:
        column = "m.workspace"
    in_group = [_IN_GROUP] if scope.reader.group else []
    return " AND ".join([_in_workspaces(column, scope), *in_group, *_filters(scope)])


def of_kind(kind: Kind, scope: Scope) -> str:
    """Return the part of the condition on `_enso_summaries s` that needs no look at its sources."""
    return f"s.kind = '{kind[:-1]}' AND {_in_workspaces('+s.workspace', scope)}"


def summaries(kind: Kind, scope: Scope) -> str:
    """Return a condition on `_enso_summaries s`. One is visible only while its sources are."""
    rules = [of_kind(kind, scope)]
    if scope.reader.workspace is not None:
        hidden = "coalesce(m.workspace, '') NOT IN (SELECT value FROM json_each(:visible))"
        rules.append(f"NOT EXISTS (SELECT 1 FROM {_SOURCES} AND {hidden})")
        if kind == "notes":
            rules.append("+s.workspace = :owner")
    if scope.reader.group:
        rules.append(f"(SELECT min({_IN_GROUP}) FROM {_SOURCES})")
    filters = _filters(scope)
    if filters:
        rules.append(f"EXISTS (SELECT 1 FROM {_SOURCES} AND {' AND '.join(filters)})")
    return " AND ".join(rules)


def rows(kind: Kind, scope: Scope, *, by_id: bool = False) -> tuple[str, str]:
    """The alias for a kind's table, and the condition on it."""
    if kind == "messages":
        return ("m", messages(scope, by_id=by_id))
    return ("s", summaries(kind, scope))


def _in_workspaces(column: str, scope: Scope) -> str:
    if scope.workspaces is None:
        return f"+{column} IS NOT NULL"
    if len(scope.workspaces) == 1:
        return f"{column} = :only"
    return f"{column} IN (SELECT value FROM json_each(:workspaces))"


def _filters(scope: Scope) -> list[str]:
    return [sql for name, sql in _FILTERS.items() if getattr(scope, name) is not None]
