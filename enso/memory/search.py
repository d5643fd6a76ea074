"""Searching, as plain functions of a read-only connection.

A cursor without a query is the last item's id. With one, scores drift as messages arrive, so the
first page's ranking is kept and the cursor names it and a position. Positions past its end count
down through the ids that then existed, to reach every other match.
"""

from datetime import UTC, tzinfo

import apsw
from attrs import evolve, frozen

from enso.core.errors import EnsoError
from enso.core.times import now
from enso.memory import ranking
from enso.memory.model import Kind, Message, Page, Ranking, Reader, Scope, Summary
from enso.memory.query import Query
from enso.memory.ranking import Neighbours, Term
from enso.memory.store import matching, messages, paging, summaries
from enso.memory.store.matching import IndexRange, all_of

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
        return Found(_load(db, kind, ids[:limit], scope.reader), cursor)
    query = Query.parse(text, now().astimezone(zone).date(), zone)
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
    return Found(_load(db, kind, ids, scope.reader), cursor, order if cursor and not key else None)


def _bad_cursor(before: int | None) -> EnsoError:
    return EnsoError(
        f"{before} is not a cursor of this search, or has expired.",
        hint="Start again without `before`.",
    )


def _load(db: apsw.Connection, kind: Kind, ids: list[int], reader: Reader) -> list[Item]:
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
        query.terms,
        last=order.newest - max(position - len(order.ids), 0),
        besides=order.ids,
        limit=limit + 1 - len(ids),
    )
    return ids[:limit], len(order.ids) + order.newest - ids[limit] if len(ids) > limit else None


def _rank(db: apsw.Connection, kind: Kind, scope: Scope, query: Query) -> Ranking:
    if kind == "messages":
        ids = _rank_messages(IndexRange.of(db, scope), query)
    else:
        ids = matching.best_summaries(db, kind, scope, query.terms, RANKED_SUMMARIES)
    return Ranking(kind, matching.newest_id(db, kind), ids)


def _rank_messages(field: IndexRange, query: Query) -> list[int]:
    terms = _look_up(field, query.terms)
    near_date = [span for period in query.near if (span := field.during(period))]
    chosen = ranking.candidates(list(terms.values()), near_date)
    around = matching.neighbours(field.db, field.scope, chosen)
    if query.is_one_word:  # Then a message without it would look like a mistake.
        around = [Neighbours(each.id, [], []) for each in around]
    ids = {id for each in around for id in (each.id, *each.before, *each.after)}
    speakers = {word for word, term in terms.items() if term.names_speaker}
    facts = matching.facts(field.db, ids, speakers)
    return ranking.rank(query, list(terms.values()), around, facts)


def _look_up(field: IndexRange, words: list[str]) -> dict[str, Term]:
    """Find the messages with each word. A common word is looked for only where it can matter."""
    share = POSTINGS // max(len(words), 4)
    total = field.size(share)
    any_of = field.any_of
    found = {word: field.newest(any_of([word]), share) for word in words}
    terms = {
        word: Term(ranking.rarity(field.estimate(ids, share), total), set(ids))
        for word, ids in found.items()
    }
    common = [word for word, ids in found.items() if len(ids) == share]
    rare = [word for word in words if found[word] and word not in common]
    if rare:
        for word in common:
            terms[word].found_in.update(field.newest(all_of([any_of(rare), any_of([word])]), share))
    if len(common) > 1:
        together = field.newest(all_of(any_of([word]) for word in common), ranking.CANDIDATES)
        for word in common:
            terms[word].found_in.update(together)
    return {
        word: evolve(term, names_speaker=field.has_speaker(word)) for word, term in terms.items()
    }
