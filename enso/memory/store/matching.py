"""Asking the indexes what matches."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import apsw
from attrs import frozen

from enso.memory import words
from enso.memory.model import Kind, Reader, Role, Scope
from enso.memory.query import DAY, Period
from enso.memory.ranking import MessageFacts, Neighbours
from enso.memory.store import visible
from enso.memory.store.index import MESSAGES, SUMMARIES, label, prefix
from enso.store import scalar

Expression = str  # In FTS5's query language.
_ON_DATE = "m.at >= coalesce(:since, -9e18) AND m.at < coalesce(:until, 9e18)"


def any_of(terms: Iterable[str], prefixes: Sequence[str] = ("",)) -> Expression:
    return "(" + " OR ".join(f'"{start}{term}"' for term in terms for start in prefixes) + ")"


def all_of(expressions: Iterable[Expression]) -> Expression:
    return " AND ".join(expressions)


def newest_id(db: apsw.Connection, kind: Kind) -> int:
    return int(scalar(db, f"SELECT max(id) FROM {visible.TABLES[kind]}") or 0)


@frozen
class IndexRange:
    """The part of the message index that a scope covers."""

    db: apsw.Connection
    scope: Scope
    prefixes: list[str]
    labels: list[Expression]
    ids: range
    is_scattered: bool  # Many of `ids` are from other dates, as after importing old messages.

    @classmethod
    def of(cls, db: apsw.Connection, scope: Scope) -> "IndexRange":
        labels = [
            any_of([label(name, value)])
            for name in ("conversation", "transport", "channel")
            if (value := getattr(scope, name)) is not None
        ]
        prefixes = [prefix(name) for name in scope.workspaces or _workspaces(db) or [""]]
        if scope.since is None and scope.until is None:
            return cls(db, scope, prefixes, labels, range(1, newest_id(db, "messages") + 1), False)
        ids, inside = _span(db, Scope(since=scope.since, until=scope.until), _ON_DATE)
        return cls(db, scope, prefixes, labels, ids, inside < 0.9 * len(ids))

    def any_of(self, terms: Iterable[str]) -> Expression:
        return any_of(terms, self.prefixes)

    def has_speaker(self, names: list[str]) -> bool:
        return bool(self.newest(self.any_of(label("sender", name) for name in names), 1))

    def newest(self, expression: Expression, limit: int) -> list[int]:
        """The ids that match, newest first. Reading no more than `limit` bounds a search's time."""
        on_date = f"AND +rowid IN (SELECT id FROM _enso_messages m WHERE {_ON_DATE})"
        sql = f"""
            SELECT json_group_array(rowid) FROM (
                SELECT rowid FROM {MESSAGES}(:match) WHERE rowid >= :start AND rowid < :stop
                {on_date if self.is_scattered else ""} ORDER BY rowid DESC LIMIT :limit)
        """
        match = all_of([expression, *self.labels])
        ids = {"start": self.ids.start, "stop": self.ids.stop}
        found = scalar(self.db, sql, visible.bound(self.scope, match=match, limit=limit, **ids))
        return list(json.loads(found))

    def estimate(self, newest: list[int], limit: int) -> float:
        """How many match in all, judging by how far back the newest `limit` of them reach."""
        if len(newest) < limit:
            return len(newest)
        return limit * (newest[0] - self.ids.start + 1) / (newest[0] - newest[-1] + 1)

    def size(self, limit: int) -> float:
        return self.estimate(self.newest(self.any_of([""]), limit), limit)

    def during(self, period: Period) -> range:
        """Return the lowest and highest id of the scope's messages in a period."""
        scope = self.scope.during(*period)
        return _span(self.db, scope, visible.messages(scope))[0]


def _span(db: apsw.Connection, scope: Scope, condition: str) -> tuple[range, int]:
    sql = f"SELECT min(id), max(id), count(*) FROM _enso_messages m WHERE {condition}"
    first, last, inside = db.execute(sql, visible.bound(scope)).get
    return range(first, last + 1) if inside else range(0), inside


def _workspaces(db: apsw.Connection) -> list[str]:
    """List the workspaces that have messages, hopping along an index that DISTINCT would scan."""
    names = [""]
    sql = "SELECT min(workspace) FROM _enso_messages WHERE workspace > ?"
    while name := scalar(db, sql, (names[-1],)):
        names.append(name)
    return names[1:]


def neighbours(db: apsw.Connection, scope: Scope, ids: list[int]) -> list[Neighbours]:
    """Those of `ids` that are in scope, each with the two messages either side that are too."""
    condition = visible.messages(scope, by_id=True)

    def nearest(where: str, order: str) -> str:
        return f"""SELECT id FROM (
            SELECT id FROM _enso_messages m INDEXED BY _enso_messages_by_conversation
            WHERE m.conversation = own.conversation AND {where} AND {condition}
            ORDER BY m.at {order}, m.id {order} LIMIT 2)"""

    def side(sign: str, order: str, within: str) -> str:
        # In two parts, or an import that gave all its messages one time would be scanned whole.
        tied = nearest(f"m.at = own.at AND m.id {sign} own.id", order)
        apart = nearest(f"m.at {sign} own.at AND {within}", order)
        return f"(SELECT json_group_array(id) FROM ({tied} UNION ALL {apart} LIMIT 2))"

    sql = f"""
        SELECT own.id, {side("<", "DESC", "m.at >= own.at - :reach")},
                       {side(">", "ASC", "m.at <= own.at + :reach")}
        FROM (SELECT m.id, m.conversation, m.at
              FROM json_each(:ids) wanted CROSS JOIN _enso_messages m ON m.id = wanted.value
              WHERE {condition}) own
    """
    rows = db.execute(sql, visible.bound(scope, ids=ids, reach=DAY // 2))
    return [Neighbours(id, json.loads(before), json.loads(after)) for id, before, after in rows]


def facts(
    db: apsw.Connection, ids: set[int], speakers: set[str], role: Role | None
) -> dict[int, MessageFacts]:
    """Describe messages to the ranker. `speakers` and `role` are those that the query names."""
    # One row of JSON, since each step of a cursor would give up the GIL and wait to get it back.
    # The text of a long message is left unread.
    sql = """
        SELECT json_group_array(json_array(
            sender, role, id, conversation, at, words, asks, tells_time,
            iif(words > 100, 0, text GLOB '*[a-z] [A-Z][a-z]*'),
            iif(words > 100 OR text NOT LIKE '%you%', 0,
                NOT (instr(text, 'I ') OR instr(text, 'I''') OR text LIKE '%my %'))))
        FROM _enso_messages WHERE id IN (SELECT value FROM json_each(?))
    """
    rows: list[Any] = json.loads(scalar(db, sql, (list(ids),)))
    senders = {row[0] for row in rows} if speakers else set()
    named = {sender for sender in senders if not speakers.isdisjoint(words.tokens(sender))}
    found = {}
    for sender, its_role, *columns in rows:
        columns.append(sender in named or its_role == role)
        found[columns[0]] = MessageFacts(*columns)
    return found


def summaries_with(
    db: apsw.Connection, kind: Kind, reader: Reader, terms: list[str], limit: int
) -> list[int]:
    """The newest episodes or notes of the reader's workspaces that hold any of the terms.

    Whether it may see their sources is left for `summaries.get` to check.
    """
    scope = Scope(reader, reader.workspace if kind == "notes" else None)
    sql = f"""
        SELECT json_group_array(id) FROM (
            SELECT s.id FROM {SUMMARIES}(:match) found
            CROSS JOIN _enso_summaries s ON s.id = found.rowid
            WHERE {visible.of_kind(kind, scope)} ORDER BY found.rowid DESC LIMIT :limit)
    """
    found = scalar(db, sql, visible.bound(scope, match=any_of(terms), limit=limit))
    return list(json.loads(found))


def best_summaries(
    db: apsw.Connection, kind: Kind, scope: Scope, terms: list[str], limit: int
) -> list[int]:
    sql = f"""
        SELECT s.id FROM {SUMMARIES}(:match) found
        CROSS JOIN _enso_summaries s ON s.id = found.rowid
        WHERE {visible.summaries(kind, scope)} ORDER BY found.rank, s.id DESC LIMIT :limit
    """
    return [id for (id,) in db.execute(sql, visible.bound(scope, match=any_of(terms), limit=limit))]


def older(
    db: apsw.Connection,
    kind: Kind,
    scope: Scope,
    terms: list[str],
    *,
    last: int,
    besides: list[int],
    limit: int,
) -> list[int]:
    """Return the matches that a ranking left out, by descending id from `last`."""
    index = SUMMARIES
    match = [any_of(terms)]
    first = 0
    if kind == "messages":
        field = IndexRange.of(db, scope)
        index = MESSAGES
        match = [field.any_of(terms), *field.labels]
        first = field.ids.start
        last = min(last, field.ids.stop - 1)
    row, condition = visible.rows(kind, scope, by_id=True)
    sql = f"""
        SELECT found.rowid
        FROM {index}(:match) found CROSS JOIN {visible.TABLES[kind]} {row} ON {row}.id = found.rowid
        WHERE found.rowid BETWEEN :first AND :last AND {condition}
          AND +found.rowid NOT IN (SELECT value FROM json_each(:besides))
        ORDER BY found.rowid DESC LIMIT :limit
    """
    more = {"first": first, "last": last, "besides": besides, "limit": limit}
    return [id for (id,) in db.execute(sql, visible.bound(scope, match=all_of(match), **more))]
