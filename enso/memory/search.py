"""Searching, as plain functions of a read-only connection.

A cursor without a query is the last item's id. With one, scores drift as messages arrive, so the
first page's ranking is kept and the cursor names it and a position. Positions past its end count
down through the ids that then existed, to reach every other match.
"""

from datetime import UTC, tzinfo

import apsw
from attrs import frozen

from enso.core.errors import EnsoError
from enso.core.times import now
from enso.memory import lookup, ranking
from enso.memory.model import Kind, Message, Page, Ranking, Reader, Scope, Summary
from enso.memory.query import Query
from enso.memory.store import matching, messages, paging, summaries
from enso.memory.store.index import languages_of
from enso.memory.store.matching import IndexRange

POSTINGS = 12_000  # How many matches one search reads, shared among its terms.
RANKED_SUMMARIES = 200
POSITIONS = 10**9  # A cursor is its ranking's id times this, plus the position.

Item = Message | Summary


@frozen
class Found(Page[Item]):
    """A page of results. While `unkept` is set, that ranking must be stored before the cursor
    works.
    """

    unkept: Ranking | None = None


def find(
    db: apsw.Connection,
    kind: Kind,
    scope: Scope,
    text: str = "",
    *,
    before: int | None = None,
    limit: int = 20,
    zone: tzinfo = UTC,
) -> Found:
    """One page: the best matches first, or the newest if there is no text to match.

    A reader that cannot write may pass a bare position back, and is ranked afresh each time.
    """
    if not text.strip():
        ids = paging.latest(db, kind, scope, before, limit + 1)
        if ids is None:
            raise _bad_cursor(before)
        cursor = ids[limit - 1] if len(ids) > limit else None
        return Found(load(db, kind, ids[:limit], scope.reader), cursor)
    query = Query.parse(text, now().astimezone(zone).date(), zone, languages_of(db))
    if not query.terms or scope.workspaces == []:
        return Found([], None)
    key, position = divmod(before or 0, POSITIONS)
    if key:
        order = paging.kept(db, key, kind)
    else:
        order = _rank(db, kind, scope, query)
    if order is None:
        raise _bad_cursor(before)
    ids, onward = _page(db, order, scope, query, position, limit)
    cursor = None if onward is None else key * POSITIONS + onward
    return Found(load(db, kind, ids, scope.reader), cursor, order if cursor and not key else None)


def _bad_cursor(before: int | None) -> EnsoError:
    return EnsoError(
        f"{before} is not a cursor of this search, or has expired.",
        hint="Start again without `before`.",
    )


def load(db: apsw.Connection, kind: Kind, ids: list[int], reader: Reader) -> list[Item]:
    if kind == "messages":
        return list(messages.get(db, ids, reader))
    return list(summaries.get(db, kind, ids, reader))


def _page(
    db: apsw.Connection, order: Ranking, scope: Scope, query: Query, position: int, limit: int
) -> tuple[list[int], int | None]:
    """The ids from a position on, and the position of the one after them."""
    ids = paging.still_in(db, order.kind, scope, order.ids[position:], limit + 1)
    if len(ids) > limit:
        return ids[:limit], order.ids.index(ids[limit])
    ids += matching.older(
        db,
        order.kind,
        scope,
        query.forms(query.terms),
        last=order.newest - max(position - len(order.ids), 0),
        besides=order.ids,
        limit=limit + 1 - len(ids),
    )
    return ids[:limit], len(order.ids) + order.newest - ids[limit] if len(ids) > limit else None


def _rank(db: apsw.Connection, kind: Kind, scope: Scope, query: Query) -> Ranking:
    if kind == "messages":
        ids = _rank_messages(IndexRange.of(db, scope), query)
    else:
        ids = matching.best_summaries(db, kind, scope, query.forms(query.terms), RANKED_SUMMARIES)
    return Ranking(kind, matching.newest_id(db, kind), ids)


def _rank_messages(index: IndexRange, query: Query) -> list[int]:
    """The subject comes first, and then the messages that only spell out the date."""
    spell_date = lookup.spelling_date(index, query)
    if query.subject or not query.periods:
        terms = lookup.look_up(index, query, POSTINGS)
        ids = [*ranking.rank(query, lookup.matches(index, query, terms, spell_date)), *spell_date]
    else:
        ids = [*spell_date, *_said_during(index, query)]
    return list(dict.fromkeys(ids))


def _said_during(index: IndexRange, query: Query) -> list[int]:
    """Answer a query that has a date and no subject, with the newest messages of that date."""
    ids: list[int] = []
    for period in reversed(query.periods):
        room = ranking.CANDIDATES - len(ids)
        ids += paging.latest(index.db, "messages", index.scope.during(*period), None, room) or []
    facts = matching.facts(index.db, set(ids), set(), query.said_by)
    return sorted(ids, key=lambda id: not facts[id].by_named_speaker)
