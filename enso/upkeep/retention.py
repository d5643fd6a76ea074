"""The daily sweep that keeps a home to its `retention.days`. Without that key it does nothing."""

import json
import logging
import shutil
from datetime import datetime, timedelta
from pathlib import Path
from typing import Never

import apsw
import trio
from attrs import evolve, frozen

from actors import Child, Node, Ref
from enso.core.errors import EnsoError
from enso.core.folders import entries_below
from enso.core.text import count
from enso.core.times import days_before, from_ms, now, to_ms
from enso.engine import Env
from enso.engine.wakeups import Tick
from enso.engine.worker import Message, Wake, Worker
from enso.home.paths import uploads_of
from enso.store.marks import get_mark, set_mark
from enso.tasks.set_aside import set_aside_folders
from enso.upkeep import expired

DAY = timedelta(days=1)
MTIME_SLACK = timedelta(minutes=1)  # Some filesystems, and a backup, keep only coarse times.
MARK = "retention:swept"
# In this order, since a turn's row stays for as long as a message or a session refers to it.
_BEFORE_TURNS = (
    expired.remove_beat_events,
    expired.remove_beat_runs,
    expired.remove_messages,
    expired.empty_keyed_messages,
    expired.remove_known_sessions,
)
log = logging.getLogger(__name__)


@frozen
class Sweep:
    """Ages are counted from `trusted`, which is what the clock said a day earlier.

    So a clock that jumps ahead has to stay wrong for a whole day before it can expire anything.
    """

    days: int
    at: datetime
    trusted: datetime

    @property
    def cutoff(self) -> datetime:
        return days_before(self.trusted, self.days)


def due_sweep(last: Sweep | None, days: int, instant: datetime) -> Sweep | None:
    if last is None:
        return Sweep(days, instant, instant)
    if instant < last.at or instant >= last.at + DAY:
        return Sweep(days, instant, min(instant, last.at))
    if days != last.days:
        return evolve(last, days=days)
    return None


def last_sweep(db: apsw.Connection) -> Sweep | None:
    mark = get_mark(db, MARK)
    if mark is None:
        return None
    days, at, trusted = json.loads(mark)
    return Sweep(days, from_ms(at), from_ms(trusted))


def _record(db: apsw.Connection, sweep: Sweep) -> None:
    set_mark(db, MARK, json.dumps([sweep.days, to_ms(sweep.at), to_ms(sweep.trusted)]))


class Sweeper(Worker[Sweep, Never]):
    """A sweep is recorded once it is through, so one that is cut short is made again."""

    def __init__(self, env: Env) -> None:
        self._env = env

    async def next_work(self) -> Sweep | None:
        days = self._env.config.retention.days
        if days is None:
            return None
        return due_sweep(await self._env.db.read(last_sweep), days, now())

    async def woken_while_busy(self, work: Sweep) -> None:
        if self._env.config.retention.days != work.days:
            self.cancel_work()

    async def perform(self, work: Sweep) -> None:
        env = self._env
        if not env.admission.is_open:
            return
        try:
            with env.admission.working("retention"):
                rows = await _expire_rows(env, work.cutoff)
                for folder in await set_aside_folders(env):
                    await trio.to_thread.run_sync(_expire_folder, folder, work.cutoff)
                await env.db.write(_record, work)
        except EnsoError as error:
            log.warning("Nothing more expires until the next tick: %s", error)
            return
        except Exception:  # It would come again with each restart, and so end the service.
            log.exception("The sweep hit a bug, and is made again on the next tick")
            return
        if rows:
            log.info("Expired %s older than %s", count(rows, "row"), count(work.days, "day"))


async def _expire_rows(env: Env, cutoff: datetime) -> int:
    total = 0
    for expire_batch in _BEFORE_TURNS:
        removed = expired.BATCH
        while removed == expired.BATCH:
            removed = await env.db.write(expire_batch, cutoff)
            total += removed
    turns = await env.db.read(expired.finished_turns, cutoff, after=0)
    while turns:
        # The uploads first: without its row, nothing would come back for them.
        ids = await trio.to_thread.run_sync(_expire_uploads, env, turns, cutoff)
        total += await env.db.write(expired.remove_turns, ids, cutoff)
        turns = await env.db.read(expired.finished_turns, cutoff, after=turns[-1].id)
    return total


def _expire_uploads(env: Env, turns: list[expired.FinishedTurn], cutoff: datetime) -> list[int]:
    """Returns the ids of the turns that are left without a folder of uploads."""
    cleared = []
    for turn in turns:
        folder = uploads_of(env.home.workspaces / turn.workspace, turn.id)
        if not _belongs_to(turn, folder) or _expire_folder(folder, cutoff):
            cleared.append(turn.id)
    return cleared


def _belongs_to(turn: expired.FinishedTurn, folder: Path) -> bool:
    """Whether the turn saved files there. A person's own `uploads/2024` is not turn 2024's."""
    if not turn.workspace:
        return False
    if turn.has_attachments:
        return True
    # Its message names neither the files from its thread nor those that have been forgotten.
    start = (turn.received_at - MTIME_SLACK).timestamp()
    end = (turn.ended_at + MTIME_SLACK).timestamp()
    return any(start <= status.st_mtime <= end for _, status in entries_below(folder))


def _expire_folder(folder: Path, cutoff: datetime) -> bool:
    """Remove a folder unless someone has worked in it. Returns False if it is still to go."""
    try:
        if folder.is_symlink() or not folder.is_dir():  # Then it is not of Enso's making.
            return True
        if _is_in_use(folder, cutoff):
            return False
        shutil.rmtree(folder)
    except OSError as error:
        log.warning("%s could not be removed: %s", folder, error.strerror)
        return False
    return True


def _is_in_use(folder: Path, cutoff: datetime) -> bool:
    """Whether it has changed since the cutoff, or holds a repository with work to lose."""
    if folder.stat().st_mtime >= cutoff.timestamp():
        return True
    for name, status in entries_below(folder):
        if name.endswith(".git") or status.st_mtime >= cutoff.timestamp():
            return True
    return False


def node(env: Env) -> Node:
    ref: Ref[Message[Never]] = Ref("retention")
    env.wakeups.on(Tick, lambda _: ref.wake(Wake()))
    return Child(ref, lambda: Sweeper(env))
