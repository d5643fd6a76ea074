"""Handing each new message in an inbox to the jobs and beats that wait for it.

A message is handed over in the transaction that moves the listener's cursor past it, so no crash
loses or repeats one.
"""

from datetime import timedelta, tzinfo

import apsw
from attrs import evolve

from enso.beats import verdicts
from enso.core.times import now
from enso.engine import Env
from enso.jobs import events
from enso.mail import parsing, query, reading, store
from enso.mail.connections import in_thread
from enso.mail.imap import PAGE, Fetched, Folder, Mailbox
from enso.mail.listeners import Listener, Listeners
from enso.mail.model import INBOX, Cursor
from enso.outbox import notices

MAX_PER_HOUR = 50  # Counted by when they arrived, so that catching up is no flood.
MAX_WAITING = 200
HOUR = timedelta(hours=1)
JUST_NOW = timedelta(seconds=2)
CLOCK_LEEWAY = timedelta(minutes=10)  # How far the server's clock may be behind.


def is_new(cursor: Cursor) -> bool:
    return now() - cursor.since < JUST_NOW


async def start_at_the_end(env: Env, mailbox: Mailbox, cursors: list[Cursor]) -> None:
    inbox = await mailbox.do(mailbox.open, INBOX)
    for cursor in cursors:
        await env.db.write(store.advance, cursor, _at(cursor, inbox, inbox.next_uid))


def _at(cursor: Cursor, inbox: Folder, uid: int) -> Cursor:
    return evolve(cursor, validity=inbox.validity, next_uid=uid)


async def catch_up(env: Env, mailbox: Mailbox, listeners: Listeners) -> None:
    """Leaves the inbox open."""
    cursors = await env.db.read(store.cursors, mailbox.account.address)
    inbox = await mailbox.do(mailbox.open, INBOX)
    for cursor in cursors:
        listener = listeners.get(cursor.listener)
        if listener is None:
            continue
        if cursor.validity is None:
            started = _at(cursor, inbox, await mailbox.do(_first_since, mailbox, inbox, cursor))
            await env.db.write(store.advance, cursor, started)
            cursor = started
        if cursor.validity == inbox.validity:
            await _serve(env, mailbox, inbox, cursor, listener)
        else:
            await env.db.write(_start_again, cursor, inbox, listener)


def _first_since(mailbox: Mailbox, inbox: Folder, cursor: Cursor) -> int:
    """Where a listener starts that was made while the server could not be asked."""
    if is_new(cursor):
        return inbox.next_uid
    recent = mailbox.newest(inbox, query.since(cursor.since.date() - timedelta(days=1)), 1000)
    later = (each for each in mailbox.fetch(inbox, recent) if each.arrived >= cursor.since)
    return min((each.location.uid for each in later), default=inbox.next_uid)


def _start_again(db: apsw.Connection, cursor: Cursor, inbox: Folder, listener: Listener) -> None:
    if store.advance(db, cursor, _at(cursor, inbox, inbox.next_uid)):
        text = (
            f"The server has numbered the inbox of `{cursor.account}` anew, so Enso cannot tell "
            "what is new in it. Only mail that comes from now on starts anything."
        )
        subject = f"mail-reset:{cursor.account}"
        notices.tell_once(db, subject, str(inbox.validity), listener.notify, text)


async def _serve(
    env: Env, mailbox: Mailbox, inbox: Folder, cursor: Cursor, listener: Listener
) -> None:
    terms = query.terms_of(listener.query)
    while cursor.next_uid < inbox.next_uid:
        end = min(inbox.next_uid, cursor.next_uid + PAGE)
        for uid in await mailbox.do(mailbox.between, cursor.next_uid, end, terms):
            moved = await _offer(env, mailbox, inbox, uid, cursor, listener)
            if moved is None:
                return
            cursor = moved
        passed = evolve(cursor, next_uid=end)
        if passed != cursor and not await env.db.write(store.advance, cursor, passed):
            return
        cursor = passed


async def _offer(
    env: Env, mailbox: Mailbox, inbox: Folder, uid: int, cursor: Cursor, listener: Listener
) -> Cursor | None:
    """Returns the cursor as it is stored afterwards, or None if the message has to wait."""
    for head in await mailbox.do(mailbox.fetch, inbox, [uid]):
        if not await env.db.read(_is_news, head, cursor):
            break
        after = evolve(cursor, next_uid=uid + 1, taken=cursor.taken + 1)
        if abs(head.arrived - cursor.hour) >= HOUR:
            after = evolve(after, hour=head.arrived, taken=1)
        if await env.db.read(_is_flooded, after):
            return await env.db.write(_pass_over, cursor, after, listener)
        for fetched in await mailbox.do(mailbox.fetch, inbox, [uid], reading.GLIMPSE):
            (id,) = await env.db.write(store.ids_for, [fetched.location])
            text = await in_thread(_text, fetched, id, env.config.zone)
            return await env.db.write(_hand_over, cursor, after, listener, text, head.fingerprint)
    return cursor


def _text(fetched: Fetched, id: str, zone: tzinfo) -> str:
    text = reading.written_out(reading.with_text(fetched, id, reading.SHORT), zone)
    if fetched.size > reading.GLIMPSE:
        return f"{text}\n[Attachments may be missing or longer. See them: enso mail read {id}]"
    return text


def _is_news(db: apsw.Connection, fetched: Fetched, cursor: Cursor) -> bool:
    """Enso's own letters are not, and nor is older mail that was moved into the inbox."""
    if fetched.arrived < cursor.since - CLOCK_LEEWAY or store.was_moved(db, fetched.fingerprint):
        return False
    return store.letter(db, parsing.message_id(fetched.message)) is None


def _is_flooded(db: apsw.Connection, cursor: Cursor) -> bool:
    kind, _, name = cursor.listener.partition(":")
    is_full = kind == "job" and events.count_waiting(db, name) >= MAX_WAITING
    return is_full or cursor.taken > MAX_PER_HOUR


def _pass_over(
    db: apsw.Connection, before: Cursor, after: Cursor, listener: Listener
) -> Cursor | None:
    if not store.advance(db, before, after):
        return None
    kind, _, name = after.listener.partition(":")
    text = (
        f"Too much mail is coming for {kind} `{name}`, perhaps a flood or a loop. It takes "
        f"{MAX_PER_HOUR} messages an hour, with at most {MAX_WAITING} waiting. The rest start "
        f"nothing, and stay in the inbox of `{after.account}`."
    )
    subject = f"mail-flood:{after.listener}"
    place = listener.notify
    notices.tell_once(db, subject, "", place, text, source=after.listener, repeat_after=6 * HOUR)
    return after


def _hand_over(
    db: apsw.Connection, before: Cursor, after: Cursor, listener: Listener, text: str, key: str
) -> Cursor | None:
    if before not in store.cursors(db, before.account):
        return None
    kind, _, name = after.listener.partition(":")
    if kind == "job":
        delivery = events.Delivery(name, text, events.MAIL, [f"mail:{key}"])
        is_taken = events.add(db, delivery, listener.notify) is not None
    else:
        is_taken = verdicts.take_mail(db, name, text)
    return after if is_taken and store.advance(db, before, after) else None
