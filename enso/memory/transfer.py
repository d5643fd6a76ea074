"""Importing and exporting messages, in batches small enough that chat goes on meanwhile."""

import os
from collections.abc import AsyncIterator, Iterator
from datetime import tzinfo
from typing import BinaryIO

import trio
from attrs import frozen

from enso.core.errors import EnsoError
from enso.memory import lines
from enso.memory.access import as_caller
from enso.memory.model import NewMessage, Reader
from enso.memory.operations import Filters
from enso.memory.store import messages
from enso.operations import ROUTINE, Change, Env, operation, path_changes

BATCH_LINES, BATCH_BYTES = 500, 256 * 1024
MAX_PROBLEMS = 10


@frozen
class Import:
    path: str
    workspace: str | None = None  # For lines that name none.
    summarize: bool = False  # Old history is not worth a model's time unless asked for.


@frozen
class Imported:
    ok: bool
    imported: int
    skipped: int  # Known already, or once known and forgotten.
    warnings: list[str]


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
    with open(request.path, "rb") as file:
        source = _Source(file, request.workspace or env.caller.workspace, env.config.zone, reader)
        workspaces = set()
        total = 0
        added = 0
        async for batch in source.read("Checking", env):
            workspaces |= {said.workspace for said in batch}
        async for batch in source.read("Importing", env):
            analysed = await trio.to_thread.run_sync(list, map(messages.TokenizedMessage.of, batch))
            added += await env.db.write(messages.add, analysed, pending=request.summarize)
            total += len(batch)
    warnings = [
        f"There is no workspace named {name} yet. Create it: enso workspace create {name}"
        for name in sorted(workspaces - set(env.home.workspace_names()))[:MAX_PROBLEMS]
    ]
    return Imported(True, added, total - added, warnings)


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
        batches = self._batches()
        while batch := await trio.to_thread.run_sync(lambda: next(batches, None)):
            yield batch
            await env.emit(Progress(step, self.file.tell(), size))

    def _batches(self) -> Iterator[list[NewMessage]]:
        self.file.seek(0)
        batch: list[NewMessage] = []
        problems: list[str] = []
        size = 0
        for number, data in lines.numbered(self.file):
            try:
                batch.append(self._permitted(lines.read(data, self.workspace, self.zone)))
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
            raise EnsoError("Nothing was imported, because of:" + "".join(problems))
        yield batch

    def _permitted(self, said: NewMessage) -> NewMessage:
        if not self.reader.owns(said.workspace):
            raise EnsoError(f"a turn or run may only import into {self.reader.workspace}")
        return said
