"""Conversations and memory, as the operator sees them: every workspace's."""

import shlex
from datetime import timedelta
from typing import get_args

from starlette.responses import Response

from enso.chat import briefing_store, session_store
from enso.core.errors import EnsoError
from enso.core.place import TERMINAL
from enso.core.times import parse_since, to_ms
from enso.history.reports import DeedView
from enso.memory.fields import MAX_QUERY
from enso.memory.model import Kind, Scope
from enso.memory.query import Query
from enso.memory.search import Item, find
from enso.memory.store import matching, messages, summaries
from enso.memory.store.index import languages_of
from enso.transports.catalog import PLATFORMS
from enso.web import transcripts
from enso.web.pages.changes import deed_by
from enso.web.visit import PAGE_SIZE, BadQuery, Missing, Page, Visit, as_number

_KINDS: dict[str, Kind] = {kind: kind for kind in get_args(Kind)}
_NO_LIMIT = -1


def conversations(visit: Visit) -> Response:
    source = visit.query("transport").lower()
    if source:
        every = messages.conversations(visit.db, _NO_LIMIT)
        found = visit.page_of([x for x in every if x.conversation.startswith(f"{source}:")])
    else:
        found = visit.page_at(
            lambda start, size: messages.conversations(visit.db, start + size)[start:]
        )
    return visit.render("conversations.html", conversations=found, transports=_transports(visit))


def conversation(visit: Visit, key: str) -> Response:
    stretch = _stretch(visit, key)
    turns = transcripts.turns(visit.db, stretch.messages)
    return visit.render(
        "conversation.html",
        key=key,
        title=visit.title_of(key),
        stretch=stretch,
        chosen=visit.number("at"),
        given={ids[0]: _given(visit, ids[0]) for ids in turns.values()},
        deeds=_deeds(visit, turns),
        terms=_terms(visit),
        repository=session_store.repository(visit.db, key),
    )


def _stretch(visit: Visit, key: str) -> transcripts.Stretch:
    """Return the messages `before`, `after` or `at` one, those `from` the start, or the latest."""
    sides = {"before": transcripts.before, "after": transcripts.after, "at": transcripts.around}
    for name, read in sides.items():
        if id := visit.number(name):
            if not transcripts.holds(visit.db, key, id):
                raise Missing("message in this conversation")
            return read(visit.db, key, id, PAGE_SIZE)
    from_an_end = transcripts.after if visit.query("from") == "start" else transcripts.before
    return from_an_end(visit.db, key, None, PAGE_SIZE)


def _given(visit: Visit, message_id: int) -> dict[str, list[briefing_store.Quoted]]:
    """Return what memory gave this message's turn, under its headings."""
    quoted = briefing_store.quoted_with(visit.db, message_id)
    return {
        "Profile given to this turn": [each for each in quoted if each.is_profile],
        "Recalled for this turn": [each for each in quoted if not each.is_profile],
    }


def _deeds(visit: Visit, turns: dict[int, list[int]]) -> dict[int, DeedView]:
    """Return what each turn changed, by its last message."""
    found = {ids[-1]: deed_by(visit, f"turn:{turn_id}") for turn_id, ids in turns.items()}
    return {id: deed for id, deed in found.items() if deed}


def _transports(visit: Visit) -> list[str]:
    return list(dict.fromkeys([*PLATFORMS, TERMINAL, *transcripts.sources(visit.db)]))


def search(visit: Visit) -> Response:
    kind = _KINDS.get(visit.query("kind") or "messages")
    if not kind:
        raise Missing
    text = visit.search_words(MAX_QUERY)
    found = _find(visit, kind, _scope(visit), text, visit.number("before"))
    return visit.render(
        "memory.html",
        kind=kind,
        found=found,
        terms=_terms(visit),
        transports=_transports(visit),
    )


def message(visit: Visit, number: str) -> Response:
    id = as_number(number)
    found = messages.get(visit.db, [id])
    if not found:
        raise Missing("message")
    [around] = matching.neighbours(visit.db, Scope(), [id])
    nearby = messages.get(visit.db, around.in_order)
    return visit.render(
        "message.html",
        message=found[0],
        messages=nearby,
        deeds=_deeds(visit, transcripts.turns(visit.db, nearby)),
        citing=summaries.citing(visit.db, id),
        given=_given(visit, id),
        terms=_terms(visit),
    )


def summary(visit: Visit, kind: str, number: str) -> Response:
    if kind not in _KINDS or not (
        found := summaries.get(visit.db, _KINDS[kind], [as_number(number)])
    ):
        raise Missing("episode or note")
    sources = messages.get(visit.db, found[0].source_messages)
    correction = shlex.join(["enso", "memory", "correct", "--", found[0].ref, found[0].summary])
    return visit.render("summary.html", summary=found[0], sources=sources, correction=correction)


def _terms(visit: Visit) -> list[str]:
    """The words to highlight, as the search read them."""
    words = visit.query("q")[:MAX_QUERY]
    return Query.parse(words, visit.now.date(), visit.zone, languages_of(visit.db)).terms


def _find(visit: Visit, kind: Kind, scope: Scope, text: str, before: int | None) -> Page[Item]:
    db = visit.db
    try:
        found = find(db, kind, scope, text, before=before, limit=PAGE_SIZE, zone=visit.zone)
    except EnsoError as error:
        raise BadQuery(error.message, hint=error.hint) from None
    return visit.page_until(found.items, found.next_cursor)


def _scope(visit: Visit) -> Scope:
    return Scope(
        workspace=visit.query("workspace") or None,
        conversation=visit.query("conversation") or None,
        transport=visit.query("transport").lower() or None,
        channel=visit.query("channel") or None,
        since=_day(visit, "since", 0),
        until=_day(visit, "until", 1),  # People mean the whole of the last day.
    )


def _day(visit: Visit, name: str, days_later: int) -> int | None:
    text = visit.query(name)
    if not text:
        return None
    try:
        return to_ms(parse_since(text, visit.zone).astimezone(visit.zone) + timedelta(days_later))
    except (EnsoError, OverflowError):
        raise BadQuery(f"{text[:40]!r} is not a date.", hint="Write it like 2026-03-08.") from None
