"""Conversations and memory, as the operator sees them: every workspace's."""

import shlex
from datetime import timedelta
from typing import get_args

from starlette.responses import Response

from enso.chat import briefing_store, session_store
from enso.core.errors import EnsoError
from enso.core.place import TERMINAL
from enso.core.times import parse_since, to_ms
from enso.memory.fields import MAX_QUERY
from enso.memory.model import Kind, Scope
from enso.memory.query import Query
from enso.memory.search import Item, find
from enso.memory.store import matching, messages, summaries
from enso.transports.catalog import PLATFORMS
from enso.web.visit import PAGE_SIZE, BadQuery, Missing, Page, Visit, as_number

_KINDS: dict[str, Kind] = {kind: kind for kind in get_args(Kind)}


def conversations(visit: Visit) -> Response:
    found = visit.page_at(
        lambda start, size: messages.conversations(visit.db, start + size)[start:]
    )
    return visit.render("conversations.html", conversations=found)


def conversation(visit: Visit, key: str) -> Response:
    """With `at`, the page that holds that message, so that a link can jump to it."""
    scope = Scope(conversation=key)
    chosen = visit.number("at")
    before = visit.number("before")
    if chosen and not before:
        for around in matching.neighbours(visit.db, scope, [chosen]):
            before = around.after[-1] if len(around.after) > 1 else None
    return visit.render(
        "conversation.html",
        key=key,
        messages=_find(visit, "messages", scope, "", before),
        chosen=chosen,
        is_latest=before is None,
        terms=_terms(visit),
        repository=session_store.repository(visit.db, key),
    )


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
        transports=[*PLATFORMS, TERMINAL],
    )


def message(visit: Visit, number: str) -> Response:
    id = as_number(number)
    found = messages.get(visit.db, [id])
    if not found:
        raise Missing("message")
    [around] = matching.neighbours(visit.db, Scope(), [id])
    return visit.render(
        "message.html",
        message=found[0],
        messages=messages.get(visit.db, around.in_order),
        citing=summaries.citing(visit.db, id),
        given=briefing_store.quoted_with(visit.db, id),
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
    return Query.parse(visit.query("q")[:MAX_QUERY], visit.now.date(), visit.zone).terms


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
