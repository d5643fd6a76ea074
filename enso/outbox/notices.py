"""Telling the owner something once."""

from datetime import timedelta

import apsw

from enso.core.place import Place
from enso.core.times import from_ms, now
from enso.engine import Env
from enso.outbox.model import Offer
from enso.outbox.places import owners_place
from enso.outbox.store import add_background
from enso.store import scalar


def tell_once(
    db: apsw.Connection,
    subject: str,
    occasion: str,
    place: Place,
    text: str | Offer,
    *,
    source: str = "enso",
    repeat_after: timedelta | None = None,
) -> None:
    """Queue a notice, unless the last one on this subject was for the same occasion.

    The record and the message are one transaction, so a crash neither loses nor doubles it.
    """
    if last_told(db, subject) == occasion:
        told_at = scalar(db, "SELECT told_at FROM _enso_notices WHERE subject = ?", (subject,))
        if repeat_after is None or abs(now() - from_ms(told_at)) < repeat_after:
            return
    db.execute("INSERT OR REPLACE INTO _enso_notices VALUES (?, ?, ?)", (subject, occasion, now()))
    add_background(db, place, text, source)


def last_told(db: apsw.Connection, subject: str) -> str | None:
    """The occasion of the last notice on this subject, unless that has been settled since."""
    sql = "SELECT occasion FROM _enso_notices WHERE subject = ?"
    occasion: str | None = scalar(db, sql, (subject,))
    return occasion


def settle(db: apsw.Connection, subject: str) -> None:
    """Forget a subject, so that the same occasion is news again."""
    db.execute("DELETE FROM _enso_notices WHERE subject = ?", (subject,))


def revise(db: apsw.Connection, subject: str, occasion: str) -> None:
    """Change what counts as told on a subject, without telling anything."""
    db.execute("UPDATE _enso_notices SET occasion = ? WHERE subject = ?", (occasion, subject))


async def tell_owner(
    env: Env, subject: str, occasion: str, text: str, place: Place | None = None
) -> None:
    """`tell_once`, by default at the owner's place. It writes only if there is news."""
    if await env.db.read(last_told, subject) != occasion:
        await env.db.write(tell_once, subject, occasion, place or owners_place(env), text)
