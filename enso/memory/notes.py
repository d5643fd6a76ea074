"""The memory_save, memory_read and memory_forget tools."""

import apsw
from attrs import frozen

from enso.core.errors import EnsoError
from enso.core.fields import optional
from enso.core.times import now
from enso.engine.parts import Parts
from enso.history.keeping import doer_of
from enso.history.model import Doer
from enso.memory import answering, fields
from enso.memory.access import as_principal
from enso.memory.answering import StoreRequests
from enso.memory.entries import MAX_TEXT
from enso.memory.forgetting import sweep
from enso.memory.keeper import SummaryKeeper, changing
from enso.memory.model import Reader, Summary
from enso.memory.profile import MAX_PROFILE, Profile
from enso.memory.recall import for_tool
from enso.memory.store import erasing, index, messages, summaries
from enso.operations import ROUTINE, Change, Env, Tool, operation
from enso.sandbox import exposure

MAX_SOURCES = 32


@frozen
class Save:
    id: str = fields.text("Your key for the note.", fields.MAX_NAME)
    topic: str = fields.text("What it is about.", fields.MAX_TOPIC)
    summary: str = fields.text("What to remember.", fields.MAX_SUMMARY)
    source_messages: list[int] | None = fields.ids(
        "The messages that support it. Leave it out to cite the one you are answering.", MAX_SOURCES
    )
    cues: list[str] | None = fields.cues()
    expected_revision: int = fields.number("0 to create, else the current revision.", 0, default=0)
    pinned: bool | None = optional(
        "True puts it in the profile that opens every new session, and false takes it out."
    )


@frozen
class Read:
    id: str = fields.text("The note's key.", fields.MAX_NAME)


@frozen
class Forget(Read):
    expected_revision: int = fields.number("Its current revision.", 0)


async def pinned_changes(is_pinned: bool, text: str, env: Env) -> list[Change]:
    """The profile opens every session, so it is no place for what a mail has asked for."""
    if is_pinned and await exposure.is_exposed(env):
        return [Change(f"After reading mail, put this into the profile:\n{text}")]
    return []


async def _save_changes(request: Save, env: Env) -> list[Change]:
    old = await env.db.read(summaries.find_note, env.caller.workspace, request.id)
    is_pinned = bool(old and old.pinned) if request.pinned is None else request.pinned
    return await pinned_changes(is_pinned, f"{request.topic}: {request.summary}", env)


@operation(
    "memory.notes.save",
    effect=_save_changes,
    for_guests=True,
    tool=Tool(
        "memory_save",
        "Keep a private note of a fact, preference or decision, with cues. Pin what should shape "
        "every answer, such as an allergy, their family or how they like replies.",
    ),
)
async def save(request: Save, env: Env) -> dict[str, object]:
    reader = await as_principal(env)
    how = (env.caller.workspace, answering.of_caller(env), await doer_of(env))
    old = await env.db.read(_visible_note, request.id, reader, env.caller.workspace)
    saved = await env.db.write(store_note, request, reader, *how)
    if old and (stale := await env.parts.work_mentioning(env, old.summary, request.summary)):
        saved["still_mentioned_by"] = stale
    return saved


@operation(
    "memory.notes.read",
    effect=ROUTINE,
    watches=True,
    for_guests=True,
    tool=Tool(
        "memory_read",
        "Read one of your notes, with its revision and the messages it cites.",
        read_only=True,
    ),
)
async def read(request: Read, env: Env) -> dict[str, object]:
    return await env.db.read(_read, request.id, await as_principal(env), env.caller.workspace)


@operation(
    "memory.notes.forget",
    effect=ROUTINE,
    for_guests=True,
    tool=Tool(
        "memory_forget",
        "Delete one of your notes. The messages it cites stay, and it can be undone. To erase "
        "something for good, run: enso memory forget --matching WORDS --yes",
    ),
)
async def forget(request: Forget, env: Env) -> dict[str, object]:
    await as_principal(env)
    doer = await doer_of(env)
    await env.db.write(_forget, request, env.caller.workspace, env.parts, doer)
    if doer is None:
        await sweep(env, index.SUMMARIES)
    return {"ok": True, "id": request.id}


def store_note(
    db: apsw.Connection,
    request: Save,
    reader: Reader,
    workspace: str,
    store_requests: StoreRequests | None,
    doer: Doer | None,
) -> dict[str, object]:
    old = summaries.find_note(db, workspace, request.id)
    sources = request.source_messages or _default_sources(db, old, reader, store_requests)
    seen = {message.id for message in messages.get(db, sources, reader)}
    unseen = sorted(set(sources) - seen)
    if unseen:
        raise EnsoError(
            f"source_messages: you can see no message {', '.join(map(str, unseen))}.",
            hint="Cite ids that memory_search returns.",
        )
    _check_revision(request.id, old, request.expected_revision)
    content = (request.topic, request.summary, sources, request.cues)
    before = SummaryKeeper().state(db, str(old.id)) if old else None
    if old is None:
        id = summaries.add(db, workspace, request.id, now(), *content)
    else:
        id = old.id
        summaries.revise(db, old, *content)
    if request.pinned is not None:
        summaries.set_pinned(db, id, request.pinned)
    SummaryKeeper().note(db, doer, str(id), f"memory note N{id}", before)
    saved: dict[str, object] = {"id": request.id, "revision": request.expected_revision + 1}
    warnings = _profile_warnings(db, id, reader)
    if warnings:
        saved["warnings"] = warnings
    return saved


def _default_sources(
    db: apsw.Connection, old: Summary | None, reader: Reader, store_requests: StoreRequests | None
) -> list[int]:
    """The message being answered. A revision may repeat the note, so it keeps its sources too."""
    if store_requests is None:
        raise EnsoError(
            "source_messages: is required outside a chat turn.",
            hint="Cite ids that memory_search returns.",
        )
    sources = set(store_requests(db))
    if old is not None:
        sources.update(message.id for message in messages.get(db, old.source_messages, reader))
    return sorted(sources)[-MAX_SOURCES:]


def _profile_warnings(db: apsw.Connection, id: int, reader: Reader) -> list[str]:
    """Say what the profile cannot show, if the note just saved is a pinned one."""
    [note] = summaries.get(db, "notes", [id])
    if not note.pinned:
        return []
    warnings = []
    if len(note.summary) > MAX_TEXT:
        warnings.append(f"The profile shows only the first {MAX_TEXT} characters of a note.")
    left_out = Profile.of(db, reader).left_out
    if left_out:
        names = ", ".join(repr(each.name) for each in left_out[-10:])
        warnings.append(
            f"The profile is full at {MAX_PROFILE:,} characters, so it leaves out {names}. "
            "Shorten, merge or unpin some notes."
        )
    return warnings


def _visible_note(db: apsw.Connection, name: str, reader: Reader, workspace: str) -> Summary | None:
    note = summaries.find_note(db, workspace, name)
    return note if note and summaries.get(db, "notes", [note.id], reader) else None


def _read(db: apsw.Connection, name: str, reader: Reader, workspace: str) -> dict[str, object]:
    note = _visible_note(db, name, reader, workspace)
    if note is None:
        raise _no_note(name)
    sources = messages.get(db, note.source_messages, reader)
    return for_tool(note) | {"messages": [for_tool(message) for message in sources]}


def _forget(
    db: apsw.Connection, request: Forget, workspace: str, parts: Parts, doer: Doer | None
) -> None:
    """What a turn or run deletes can be put back. Otherwise it is erased for good."""
    note = summaries.find_note(db, workspace, request.id)
    if note is None:
        raise _no_note(request.id)
    _check_revision(request.id, note, request.expected_revision)
    if doer is None:
        erasing.remove_summary(db, note, parts.erase_copies)
    else:
        with changing(db, doer, note):
            summaries.remove(db, note)


def _check_revision(name: str, note: Summary | None, expected: int) -> None:
    if note is None and expected:
        raise EnsoError(
            f"The note {name!r} does not exist, so it has no revision {expected}.",
            hint="Create it with expected_revision 0.",
        )
    if note is not None and note.revision != expected:
        raise EnsoError(
            f"The note {name!r} is at revision {note.revision}, not {expected}.",
            hint="Read it again before you change it.",
        )


def _no_note(name: str) -> EnsoError:
    return EnsoError(
        f"The note {name!r} was not found, or cites a message that you can no longer see.",
        hint="memory_search with kind notes lists yours.",
    )
