"""Importing and exporting messages, in batches small enough that chat goes on meanwhile."""

import json
import os
import re
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import closing
from datetime import tzinfo
from pathlib import Path
from typing import BinaryIO

import trio
from attrs import asdict, fields_dict, frozen

from enso.core.errors import EnsoError
from enso.home.paths import check_workspace_name
from enso.memory import lines
from enso.memory.access import as_caller
from enso.memory.history import SOURCES, Source
from enso.memory.model import Message, NewMessage, Reader
from enso.memory.notes import pinned_changes
from enso.memory.operations import Filters
from enso.memory.profile import MAX_PROFILE, Profile
from enso.memory.store import imported, messages
from enso.operations import ROUTINE, Change, Env, operation, path_changes

BATCH_LINES, BATCH_BYTES = 500, 256 * 1024
BATCH_CONVERSATIONS = 100
MAX_PROBLEMS = 10
NAME_THE_SOURCE = f"For another assistant's export, add --from {'|'.join(SOURCES)}"
_OTHER_EXPORT = re.compile(rb"PK|\x1f\x8b|SQLite|\s*\[\s*\{")


@frozen
class Import:
    path: str
    workspace: str | None = None  # For lines that name none.
    summarize: bool = False  # Old history is not worth a model's time unless asked for.


@frozen(kw_only=True)
class ImportHistory(Import):
    source: Source


@frozen
class Imported:
    ok: bool
    imported: int
    skipped: int  # Known already, or once known and forgotten.
    warnings: list[str]


@frozen
class ImportedHistory(Imported):
    conversations: int  # Those in the export that hold any message, new or not.
    workspace: str
    notes: int
    offers: list[dict[str, str]]  # What else could be taken over, and the command for each.


@frozen
class Progress:
    step: str
    done: int
    total: int
    lines: str = ""


async def _import_changes(request: Import, env: Env) -> list[Change]:
    return path_changes(request.path, "read", env)


@operation("memory.transfer.import", effect=_import_changes)
async def import_messages(request: Import, env: Env) -> Imported:
    """Check the whole file, then store it in batches.

    Cancelling keeps the batches stored so far, and a second run adds only the rest.
    """
    reader = await as_caller(env)
    if os.path.isdir(request.path):
        raise EnsoError(f"{request.path} is a folder.", hint=NAME_THE_SOURCE)
    with open(request.path, "rb") as file:
        source = _Source(file, request.workspace or env.caller.workspace, env.config.zone, reader)
        workspaces = set()
        total = 0
        added = 0
        async for batch in source.read("Checking", env):
            workspaces |= {said.workspace for said in batch}
        async for batch in source.read("Importing", env):
            tokenized = await _tokenize(batch)
            added += await env.db.write(messages.add, tokenized, pending=request.summarize)
            total += len(batch)
    return Imported(True, added, total - added, _missing(workspaces, env))


async def _history_changes(request: ImportHistory, env: Env) -> list[Change]:
    changes = path_changes(request.path, "read", env)
    if request.summarize:
        changes.append(Change(f"Have a model summarize all of {request.path}, which costs tokens"))
    changes += await pinned_changes(request.source == "openclaw", f"USER.md in {request.path}", env)
    return changes


# It can take many minutes and is safe to cut short, so Ctrl-C stops it and no update waits for it.
@operation("memory.transfer.import_history", effect=_history_changes, watches=True)
async def import_history(request: ImportHistory, env: Env) -> ImportedHistory:
    """Check the whole of another assistant's export, then store it in batches.

    Cancelling keeps the batches stored so far, and a second run adds only the rest.
    """
    # They bring the archive libraries.
    from enso.memory.history import openclaw_home
    from enso.memory.history.export import Export

    reader = await as_caller(env)
    workspace = check_workspace_name(request.workspace or env.caller.workspace)
    if not reader.owns(workspace):
        raise EnsoError(f"A turn or run may only import into {reader.workspace}.")

    path = Path(request.path)
    rest = openclaw_home.Belongings()
    if request.source == "openclaw":
        instructions = env.home.workspaces / workspace / "AGENTS.md"
        rest = await trio.to_thread.run_sync(openclaw_home.read, path, workspace, instructions)
    may_be_empty = bool(rest.notes or rest.offers)
    export = Export(path, request.source, workspace, may_be_empty)
    with closing(export.read()) as conversations:
        async for _ in _in_thread(_batches(conversations)):
            await env.emit(Progress("Checking", export.done, export.total))

    export = Export(path, request.source, workspace, may_be_empty)
    total = 0
    added = 0
    with closing(export.read()) as conversations:
        async for batch in _in_thread(_batches(conversations)):
            new = await env.db.read(imported.unknown, batch)
            if new:
                tokenized = await _tokenize(new)
                added += await env.db.write(imported.add, tokenized, pending=request.summarize)
            total += len(batch)
            await env.emit(Progress("Importing", export.done, export.total))
    notes = await env.db.write(imported.add_notes, rest.notes, request.source, workspace)
    warnings = export.warnings + rest.warnings + _missing({workspace}, env)
    if notes and (await env.db.read(Profile.of, Reader(workspace))).left_out:
        warnings.append(
            f"The profile is full at {MAX_PROFILE:,} characters. /memory shows what it leaves out."
        )
    offers = [asdict(offer) for offer in rest.offers]
    await env.db.write(imported.add_titles, workspace, export.conversations)
    found = len(export.conversations)
    return ImportedHistory(True, added, total - added, warnings, found, workspace, notes, offers)


def _batches(conversations: Iterable[list[NewMessage]]) -> Iterator[list[NewMessage]]:
    """Regroup messages into batches. One ends early, even empty, after many conversations."""
    batch: list[NewMessage] = []
    size = 0
    for number, conversation in enumerate(conversations, 1):
        for said in conversation:
            batch.append(said)
            size += len(said.text)
            if len(batch) == BATCH_LINES or size > BATCH_BYTES:
                yield batch
                batch = []
                size = 0
        if number % BATCH_CONVERSATIONS == 0:
            yield batch
            batch = []
            size = 0
    yield batch


async def _in_thread(batches: Iterator[list[NewMessage]]) -> AsyncIterator[list[NewMessage]]:
    while (batch := await trio.to_thread.run_sync(lambda: next(batches, None))) is not None:
        yield batch


async def _tokenize(batch: list[NewMessage]) -> list[messages.TokenizedMessage]:
    return await trio.to_thread.run_sync(list, map(messages.TokenizedMessage.of, batch))


def _missing(workspaces: set[str], env: Env) -> list[str]:
    return [
        f"There is no workspace named {name} yet. Create it: enso workspace create {name}"
        for name in sorted(workspaces - set(env.home.workspace_names()))[:MAX_PROBLEMS]
    ]


def is_export(path: str) -> bool:
    """Whether a file holds nothing but lines that an export wrote. An empty file does."""
    keys = fields_dict(Message).keys() - {"id"}
    with open(path, "rb") as file:
        try:
            records = (json.loads(line) for _, line in lines.numbered(file))
            return all(isinstance(record, dict) and record.keys() == keys for record in records)
        except (EnsoError, ValueError, RecursionError):
            return False


@operation("memory.transfer.export", effect=ROUTINE, watches=True)
async def export_messages(request: Filters, env: Env) -> dict[str, object]:
    """Emit the lines, so that the caller writes them wherever it is allowed to."""
    scope = await request.scope(env)
    total = await env.db.read(messages.count, scope)
    done = 0
    last = 0
    while batch := await env.db.read(messages.after, scope, last, BATCH_LINES):
        done = done + len(batch)
        last = batch[-1].id
        text = await trio.to_thread.run_sync("".join, map(lines.write, batch))
        await env.emit(Progress("Exporting", done, max(done, total), text))
    return {"ok": True, "exported": done}


@frozen
class _Source:
    file: BinaryIO
    workspace: str
    zone: tzinfo
    reader: Reader

    async def read(self, step: str, env: Env) -> AsyncIterator[list[NewMessage]]:
        size = os.fstat(self.file.fileno()).st_size
        async for batch in _in_thread(self._batches()):
            yield batch
            await env.emit(Progress(step, self.file.tell(), size))

    def _batches(self) -> Iterator[list[NewMessage]]:
        self._refuse_other_exports()
        batch: list[NewMessage] = []
        problems: list[str] = []
        none_is_good = True
        size = 0
        for number, data in lines.numbered(self.file):
            try:
                batch.append(self._permitted(lines.read(data, self.workspace, self.zone)))
                none_is_good = False
            except EnsoError as error:
                problems.append(f"\n  line {number}: {error}")
                if len(problems) == MAX_PROBLEMS:
                    break
            size += len(data)
            if batch and (len(batch) == BATCH_LINES or size > BATCH_BYTES):
                yield batch
                batch = []
                size = 0
        if problems:
            message = "Nothing was imported, because of:" + "".join(problems)
            raise EnsoError(message, hint=NAME_THE_SOURCE if none_is_good else "")
        yield batch

    def _refuse_other_exports(self) -> None:
        """A zip or a JSON list would otherwise be reported as so many bad lines."""
        self.file.seek(0)
        start = self.file.read(64).removeprefix(BOM_UTF8)
        self.file.seek(0)
        if _OTHER_EXPORT.match(start):
            raise EnsoError(
                "Nothing was imported, because line 1 is not a JSON object.", hint=NAME_THE_SOURCE
            )

    def _permitted(self, said: NewMessage) -> NewMessage:
        if not self.reader.owns(said.workspace):
            raise EnsoError(f"a turn or run may only import into {self.reader.workspace}")
        return said
