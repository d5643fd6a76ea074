"""Finding what a piece of work does to files, however it does it, and even if Enso is killed."""

import json
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import apsw
import trio
from attrs import Factory, asdict, define, evolve

from enso.core import lineage
from enso.core.errors import EnsoError
from enso.engine import Env
from enso.history import snapshots, store
from enso.history.model import Doer, Edit
from enso.history.snapshots import Area, Snapshot, TooManyFiles
from enso.history.trimming import note_growth
from enso.history.vault import Vault, read_json, write

# What to do once the edits are stored. After a crash it may be done again.
Afterwards = Callable[["Watch"], Awaitable[None]]

PATIENCE = 8.0  # Seconds for recording work that is being stopped. Later it is recovered.
log = logging.getLogger(__name__)


@define
class Watch:
    doer: Doer
    since: int  # The newest edit of any deed, when this began.
    path: Path
    before: list[tuple[Area, Snapshot]] = Factory(list)
    may_have_acted: bool = True
    edits: list[Edit] = Factory(list)  # What it has found. The work may add `lasting` ones.
    unwatched: list[str] = Factory(list)  # Why an area's changes cannot be kept.

    def begin(self, env: Env, areas: Sequence[Area]) -> None:
        for area in areas:
            snapshot = self._take(env, area)
            if snapshot is not None:
                self.before.append((area, snapshot))
        saved = {
            "process": lineage.myself(),
            "doer": asdict(self.doer),
            "since": self.since,
            "before": [(asdict(area), snapshot) for area, snapshot in self.before],
        }
        try:
            write(self.path, json.dumps(saved).encode())
        except OSError as error:
            log.warning("This work could not be undone after a crash: %s", error.strerror)

    async def end(self, env: Env, afterwards: Afterwards | None) -> None:
        if self.may_have_acted:
            found = await trio.to_thread.run_sync(self._compare, env)
            if found or self.edits:
                self.edits = await env.db.write(self._record, found)
                note_growth(env, self.edits)
            if afterwards is not None:
                await afterwards(self)
        self.path.unlink(missing_ok=True)

    def _take(self, env: Env, area: Area) -> Snapshot | None:
        try:
            return snapshots.take(env.home, area)
        except TooManyFiles:
            reason = f"it has over {snapshots.MAX_ENTRIES:,} files"
        except OSError as error:
            reason = str(error.strerror).lower()
        self.unwatched.append(f"Changes in {area.root} cannot be undone, since {reason}.")
        return None

    def _compare(self, env: Env) -> list[Edit]:
        found: list[Edit] = []
        for area, before in self.before:
            after = self._take(env, area)
            if after is not None:
                found += snapshots.differences(area, before, after)
        return found

    def _record(self, db: apsw.Connection, found: list[Edit]) -> list[Edit]:
        """Store the edits, less what other work in the same folders has accounted for."""
        others = {(x.root, x.subject): x.after for x in store.file_edits_after(db, self.since)}
        own = [evolve(x, before=others.get((x.root, x.subject), x.before)) for x in found]
        edits = [*(edit for edit in own if edit.before != edit.after), *self.edits]
        store.record(db, self.doer, edits)
        return edits


@asynccontextmanager
async def watching(
    env: Env, doer: Doer, areas: Sequence[Area], afterwards: Afterwards | None = None
) -> AsyncIterator[Watch]:
    """Keep what changes in these areas during the block, however the block ends."""
    since = await env.db.glance(store.newest_edit)
    watch = Watch(doer, since, Vault(env.home).watches / os.urandom(8).hex())
    await trio.to_thread.run_sync(watch.begin, env, areas)
    try:
        yield watch
    finally:
        is_stopping = trio.current_effective_deadline() < trio.current_time()
        with trio.move_on_after(PATIENCE if is_stopping else float("inf"), shield=True):
            try:
                await watch.end(env, afterwards)
            except (EnsoError, OSError) as error:
                log.warning("What has changed is recorded at the next start: %s", error)


def abandoned(env: Env) -> list[Watch]:
    """The watches of processes that have died. This blocks."""
    found = []
    for path in Vault(env.home).watches.glob("[0-9a-f]" * 16):
        saved = read_json(path)
        if saved is None:
            path.unlink(missing_ok=True)
        elif not lineage.is_alive(saved["process"]):
            before = [(Area(**area), snapshot) for area, snapshot in saved["before"]]
            found.append(Watch(Doer(**saved["doer"]), saved["since"], path, before))
    return found
