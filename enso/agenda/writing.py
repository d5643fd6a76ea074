"""Creating, changing and deleting events.

Whether a write needs consent shows only once the event has been read, so the handlers ask. The
write names the version that was read, and so can never do more than was asked about.
"""

import re
import uuid
from collections.abc import Callable
from functools import partial
from zoneinfo import ZoneInfo

import trio
from attrs import Factory, frozen

from enso.agenda import caldav, fetching
from enso.agenda.caldav import Collection, Conflict, Resource
from enso.agenda.connection import NoAnswer, connected
from enso.agenda.editing import Editor, Revision, Wanted
from enso.agenda.model import (
    Account,
    Document,
    Event,
    EventId,
    account_names,
    accounts,
    parse_moment,
)
from enso.agenda.occurrences import MAX_NOTES, Component, Reader, values
from enso.agenda.text import DATA_NOTICE, described, visible
from enso.core.errors import EnsoError
from enso.core.text import one_line
from enso.history import store as history
from enso.history.keeping import doer_of
from enso.history.model import Edit
from enso.operations import ROUTINE, Change, Env, operation
from enso.operations.registry import with_consent

MAX_ATTEMPTS = 3
RECORD_SECONDS = 2  # For noting a write whose turn is stopped under it.
MAX_LINE = 300  # Characters of a title or a location.
GONE = "Your calendar has no such event now."


@frozen(kw_only=True)
class Details:
    title: str | None = None
    start: str | None = None
    end: str | None = None
    location: str | None = None
    notes: str | None = None
    repeat: str | None = None
    timezone: str | None = None
    attendees: list[str] = Factory(list)


@frozen(kw_only=True)
class Create(Details):
    title: str
    start: str
    calendar: str | None = None


@frozen(kw_only=True)
class Update(Details):
    id: str
    series: bool = False
    uninvite: list[str] = Factory(list)


@frozen
class Delete:
    id: str
    series: bool = False


@frozen
class Written:
    event: Event
    text: str
    notices: list[str]


@frozen
class Target:
    """Where a write goes."""

    name: str
    account: Account
    collection: Collection
    url: str


@operation("agenda.create", effect=ROUTINE)
async def create(request: Create, env: Env) -> Written:
    wanted = _wanted(request, [], env)
    target = await _new_target(request.calendar, env)
    revision = await trio.to_thread.run_sync(_editor(target, env).create, wanted)
    try:
        return await _write(target, Resource(target.url), revision, env)
    except Conflict:
        raise EnsoError("The server refused the new event as one that it has already.") from None


@operation("agenda.update", effect=ROUTINE)
async def update(request: Update, env: Env) -> Written:
    id = EventId.parse(request.id)
    wanted = _wanted(request, request.uninvite, env)
    if wanted == Wanted():
        raise EnsoError("Say what to change.", hint="See how: enso calendar update --help")
    target = await _existing_target(id, env)
    editor = _editor(target, env)
    revise = partial(editor.update, key=id.occurrence, wanted=wanted, whole=request.series)
    return await _rewrite(target, revise, env)


@operation("agenda.delete", effect=ROUTINE)
async def delete(request: Delete, env: Env) -> Written:
    id = EventId.parse(request.id)
    target = await _existing_target(id, env)
    revise = partial(_editor(target, env).delete, key=id.occurrence, whole=request.series)
    return await _rewrite(target, revise, env)


def checked_address(text: str) -> str:
    address = text.strip().lower().removeprefix("mailto:")
    is_plain = address.isprintable() and len(address) <= 254
    if not is_plain or not re.fullmatch(r'[^\s@,;:<>"]+@[^\s@,;:<>"]+', address):
        raise EnsoError(f"{text[:80]!r} is not one mail address.")
    return address


def _wanted(request: Details, uninvite: list[str], env: Env) -> Wanted:
    zone = None
    if request.timezone:
        try:
            zone = ZoneInfo(request.timezone)
        except (LookupError, ValueError, OSError):
            problem = f"{request.timezone[:80]!r} is not a time zone."
            raise EnsoError(problem, hint="Write it like Europe/Berlin.") from None
    if request.title is not None and not visible(request.title).strip():
        raise EnsoError("An event needs a title.")
    moment = partial(parse_moment, zone=zone or env.config.zone)
    return Wanted(
        title=_checked_text("title", request.title, MAX_LINE),
        start=None if request.start is None else moment(request.start),
        end=None if request.end is None else moment(request.end),
        location=_checked_text("location", request.location, MAX_LINE),
        notes=_checked_text("notes", request.notes, MAX_NOTES),
        repeat=request.repeat,
        zone=zone,
        invite=list(dict.fromkeys(map(checked_address, request.attendees))),
        uninvite=list(map(checked_address, uninvite)),
    )


def _checked_text(name: str, text: str | None, limit: int) -> str | None:
    """Only what a question would show whole is written."""
    if text is None:
        return None
    if len(text) > limit:
        raise EnsoError(f"An event's {name} can have at most {limit:,} characters.")
    return visible(text)


def _editor(target: Target, env: Env) -> Editor:
    return Editor(env.config.zone, next(iter(target.account.addresses), ""))


async def _new_target(wanted: str | None, env: Env) -> Target:
    """With several calendars the caller must choose, since other people may see one of them."""
    account_name, _, own_name = (wanted or "").partition("/")
    found = []
    for name in account_names(env.home, account_name):
        account = accounts(env.home).get(name)
        if account.feed:
            continue
        async with connected(account) as server:
            for each in await caldav.collections(server, name, account.url):
                if each.is_writable:
                    found.append(Target(name, account, each, f"{each.url}{uuid.uuid4()}.ics"))
    if not found:
        raise _read_only(account_name or "every calendar")
    chosen = found
    if own_name:
        chosen = [x for x in found if x.collection.name.casefold() == str(wanted).casefold()]
    if len(chosen) != 1:
        names = ", ".join(repr(each.collection.name) for each in found)
        raise EnsoError("Say which calendar it is for.", hint=f"Add --calendar, one of: {names}")
    return chosen[0]


async def _existing_target(id: EventId, env: Env) -> Target:
    account = accounts(env.home).get(id.account)
    if account.feed:
        raise _read_only(id.account)
    async with connected(account) as server:
        for collection in await caldav.collections(server, id.account, account.url):
            url = await caldav.locate(server, collection, id.resource)
            if url and not collection.is_writable:
                raise _read_only(collection.name)
            if url:
                return Target(id.account, account, collection, url)
    raise EnsoError(GONE, hint="See: enso calendar events")


def _read_only(name: str) -> EnsoError:
    return EnsoError(
        f"Enso can only read {name}.",
        hint="Writing takes a CalDAV account: enso calendar add NAME --url URL --user USER",
    )


async def _rewrite(target: Target, revise: Callable[[str], Revision], env: Env) -> Written:
    """Read, change and write. If someone else wrote in between, begin again with their version."""
    for _ in range(MAX_ATTEMPTS):
        async with connected(target.account) as server:
            resource = await caldav.read(server, target.url)
        if resource.text is None:
            raise EnsoError(GONE, hint="See: enso calendar events")
        revision = await trio.to_thread.run_sync(revise, resource.text)
        try:
            return await _write(target, resource, revision, env)
        except Conflict:
            continue
    raise EnsoError("Someone else keeps changing that event, so Enso has left it alone.")


async def _write(target: Target, resource: Resource, revision: Revision, env: Env) -> Written:
    zone = env.config.zone
    event = _event(target, revision, revision.new or revision.old, env)
    text = _account_of(target, revision, env)
    label = f"event “{one_line(event.title, 60)}”"
    changes = []
    if revision.attendees:
        question = f"Change your calendar, which may send mail to: {', '.join(revision.attendees)}"
        changes = [Change(f"{question}\n{text}", lasting=f"the {label}, which has attendees")]

    save = partial(_save, target, resource, revision.text, label, changes)
    await with_consent(changes, save, env)
    await fetching.read_all(env.home, [target.name], zone, seconds=fetching.GLANCE_SECONDS)
    notices = [] if env.caller.is_operator else [DATA_NOTICE]
    if revision.attendees and not (target.account.sends_invitations and event.organizer):
        notices.append("This account sends no invitations, so tell the attendees yourself.")
    return Written(event, f"Done. {text}", notices)


async def _save(
    target: Target, old: Resource, text: str | None, label: str, changes: list[Change], env: Env
) -> None:
    """Write, and keep the way back unless the write is one of the lasting `changes`."""
    doer = await doer_of(env)
    edit = partial(Edit, "event", label, f"{target.name} {target.url}", old.text)
    in_doubt = [Edit("lasting", change.lasting) for change in changes] or [edit(text)]
    async with connected(target.account) as server:
        try:
            stored = await caldav.replace(server, old, text)
        except trio.Cancelled:
            with trio.CancelScope(shield=True, relative_deadline=RECORD_SECONDS):
                await env.db.write(history.record, doer, in_doubt)
            raise
        except NoAnswer as error:
            await env.db.write(history.record, doer, in_doubt)
            raise EnsoError(
                f"{error.message} It may have made the change all the same.",
                hint="Look before you try again: enso calendar events",
            ) from None
        if not changes:
            await env.db.write(history.record, doer, [edit(stored.text)])


def _event(target: Target, revision: Revision, component: Component, env: Env) -> Event:
    reader = Reader(target.name, env.config.zone, target.account.addresses)
    document = Document(target.collection.name, "", caldav.path_of(target.url))
    return reader.event(document, component, recurring=revision.is_series)


def _account_of(target: Target, revision: Revision, env: Env) -> str:
    """What the write does, in full."""

    def whole(component: Component) -> str:
        text = described(_event(target, revision, component, env), env.config.zone, is_whole=True)
        rules = [one_line(rule.to_ical().decode()) for rule in values(component, "RRULE")]
        return "\n".join([text, *(f"    The whole series: {rule}" for rule in rules)])

    if revision.old is None:
        return f"New: {whole(revision.new)}"
    if revision.new is None:
        return f"Deleted: {whole(revision.old)}"
    return f"Before: {whole(revision.old)}\nAfter: {whole(revision.new)}"
