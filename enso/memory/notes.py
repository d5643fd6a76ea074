"""The memory_save, memory_read and memory_forget tools."""

import apsw
from attrs import frozen

from enso.core.errors import EnsoError
from enso.core.times import now
from enso.memory import fields
from enso.memory.access import as_principal
from enso.memory.forgetting import sweep
from enso.memory.model import Reader, Summary
from enso.memory.recall import for_tool
from enso.memory.store import index, messages, summaries
from enso.operations import ROUTINE, Env, operation

MAX_SOURCES = 32


@frozen
class Save:
    id: str = fields.text("Your key for the note.", fields.MAX_NAME)
    topic: str = fields.text("What it is about.", fields.MAX_TOPIC)
    summary: str = fields.text("What to remember.", fields.MAX_SUMMARY)
    source_messages: list[int] = fields.ids("The messages that support it.", MAX_SOURCES)
    expected_revision: int = fields.number("0 to create, else the current revision.", 0)


@frozen
class Read:
    id: str = fields.text("The note's key.", fields.MAX_NAME)


@frozen
class Forget:
    id: str = fields.text("The note's key.", fields.MAX_NAME)
    expected_revision: int = fields.number("Its current revision.", 0)


@operation("memory.notes.save", effect=ROUTINE)
async def save(request: Save, env: Env) -> dict[str, object]:
    revision = await env.db.write(_save, request, await as_principal(env), env.caller.workspace)
    return {"id": request.id, "revision": revision}


@operation("memory.notes.read", effect=ROUTINE, watches=True)
async def read(request: Read, env: Env) -> dict[str, object]:
    return await env.db.read(_read, request.id, await as_principal(env), env.caller.workspace)


@operation("memory.notes.forget", effect=ROUTINE)
async def forget(request: Forget, env: Env) -> dict[str, object]:
    await as_principal(env)
    await env.db.write(_forget, request, env.caller.workspace)
    await sweep(env, index.SUMMARIES)
    return {"ok": True, "id": request.id}


def _save(db: apsw.Connection, request: Save, reader: Reader, workspace: str) -> int:
    seen = {message.id for message in messages.get(db, request.source_messages, reader)}
    unseen = sorted(set(request.source_messages) - seen)
    if unseen:
        raise EnsoError(
            f"source_messages: you can see no message {', '.join(map(str, unseen))}.",
            hint="Cite ids that memory_search returns.",
        )
    note = summaries.find_note(db, workspace, request.id)
    _check_revision(request.id, note, request.expected_revision)
    content = (request.topic, request.summary, request.source_messages)
    if note is None:
        summaries.add(db, workspace, request.id, now(), *content)
    else:
        summaries.revise(db, note, *content)
    return request.expected_revision + 1


def _read(db: apsw.Connection, name: str, reader: Reader, workspace: str) -> dict[str, object]:
    note = summaries.find_note(db, workspace, name)
    if note is None or not summaries.get(db, "notes", [note.id], reader):
        raise _no_note(name)
    sources = messages.get(db, note.source_messages, reader)
    return for_tool(note) | {"messages": [for_tool(message) for message in sources]}


def _forget(db: apsw.Connection, request: Forget, workspace: str) -> None:
    note = summaries.find_note(db, workspace, request.id)
    if note is None:
        raise _no_note(request.id)
    _check_revision(request.id, note, request.expected_revision)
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
