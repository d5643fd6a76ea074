"""The daily sweep, which alone removes what is too old to keep."""

import json
import logging
import shutil
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Never

import apsw
import trio
from attrs import frozen

from actors import Node
from enso.beats import store as beats
from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.core.folders import entries_below
from enso.core.text import count
from enso.core.times import days_before, from_ms, now, to_ms
from enso.engine import Env
from enso.engine.rounds import woken_by
from enso.engine.wakeups import Tick
from enso.engine.worker import Worker
from enso.history import trimming
from enso.home.paths import uploads_of
from enso.jobs.events import KEY_DAYS
from enso.mail import store as mail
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

    at: datetime
    trusted: datetime

    def cutoff(self, days: int) -> datetime:
        return days_before(self.trusted, days)


def due_sweep(last: Sweep | None, instant: datetime) -> Sweep | None:
    if last is None:
        return Sweep(instant, instant)
    if instant < last.at or instant >= last.at + DAY:
        return Sweep(instant, min(instant, last.at))
    return None


def last_sweep(db: apsw.Connection) -> Sweep | None:
    mark = get_mark(db, MARK)
    if mark is None:
        return None
    return Sweep(*map(from_ms, json.loads(mark)))


def _record(db: apsw.Connection, sweep: Sweep) -> None:
    set_mark(db, MARK, json.dumps([to_ms(sweep.at), to_ms(sweep.trusted)]))


def _settings(config: Config) -> object:
    return (config.retention, config.runs, config.heartbeat.retention_days)


class Sweeper(Worker[Sweep, Never]):
    """A sweep is recorded once it is through. The last is made again if its settings change."""

    def __init__(self, env: Env) -> None:
        self._env = env
        self._swept_with: object = None

    async def next_work(self) -> Sweep | None:
        last = await self._env.db.read(last_sweep)
        due = due_sweep(last, now())
        if due is None and self._swept_with != _settings(self._env.config):
            return last
        return due

    async def woken_while_busy(self, work: Sweep) -> None:
        if self._swept_with not in (None, _settings(self._env.config)):
            self.cancel_work()

    async def perform(self, work: Sweep) -> None:
        env = self._env
        if not env.admission.is_open:
            return
        self._swept_with = _settings(env.config)
        try:
            with env.admission.working("retention"):
                rows = await _expire_background_work(env, work) + await _expire_chat(env, work)
                await trimming.trim(env, work.cutoff(trimming.DAYS))
                await env.db.write(_record, work)
        except EnsoError as error:
            self._swept_with = None
            log.warning("Nothing more expires until the next tick: %s", error)
            return
        except Exception:  # It would come again with each restart, and so end the service.
            self._swept_with = None
            log.exception("The sweep hit a bug, and is made again on the next tick")
            return
        if rows:
            log.info("Expired %s", count(rows, "row"))


async def _in_batches(env: Env, expire_batch: Callable[..., int], *args: object) -> int:
    total = 0
    removed = expired.BATCH
    while removed == expired.BATCH:
        removed = await env.db.write(expire_batch, *args)
        total += removed
    return total


async def _expire_background_work(env: Env, sweep: Sweep) -> int:
    config = env.config
    oldest_run = sweep.cutoff(config.runs.max_age_days)
    total = await _in_batches(env, expired.remove_job_runs, oldest_run, config.runs.keep)
    total += await _in_batches(env, expired.remove_event_keys, sweep.cutoff(KEY_DAYS))
    await env.db.write(mail.remove_expired)
    oldest_beat = sweep.cutoff(config.heartbeat.retention_days)
    for ref in await env.db.read(beats.closed_before, oldest_beat):
        # The directory first: without its row, nothing would come back for it.
        await trio.to_thread.run_sync(shutil.rmtree, env.home.heartbeat / ref, True)
        await env.db.write(beats.delete, ref)
        total += 1
    return total


async def _expire_chat(env: Env, sweep: Sweep) -> int:
    settings = env.config.retention
    if settings.uploads_days is not None:
        await _expire_uploads(env, sweep.cutoff(settings.uploads_days))
    if settings.days is None:
        return 0
    cutoff = sweep.cutoff(settings.days)
    total = 0
    for expire_batch in _BEFORE_TURNS:
        total += await _in_batches(env, expire_batch, cutoff)
    turns = await env.db.read(expired.finished_turns, cutoff, after=0)
    while turns:
        ids = await trio.to_thread.run_sync(_without_uploads, env, turns)
        total += await env.db.write(expired.remove_turns, ids, cutoff)
        turns = await env.db.read(expired.finished_turns, cutoff, after=turns[-1].id)
    for folder in await set_aside_folders(env):
        await trio.to_thread.run_sync(_expire_folder, folder, cutoff)
    return total


async def _expire_uploads(env: Env, cutoff: datetime) -> None:
    for folder in await trio.Path(env.home.workspaces).glob("*/uploads/[0-9]*"):
        turn = await env.db.read(expired.turn_ended_before, folder.name, cutoff)
        if turn and await trio.to_thread.run_sync(_uploads, env, turn) == Path(folder):
            await trio.to_thread.run_sync(_expire_folder, Path(folder), cutoff)


def _without_uploads(env: Env, turns: list[expired.FinishedTurn]) -> list[int]:
    """The ids of those that may go. Only a turn's row says that a folder of uploads is Enso's."""
    return [turn.id for turn in turns if _uploads(env, turn) is None]


def _uploads(env: Env, turn: expired.FinishedTurn) -> Path | None:
    folder = uploads_of(env.home.workspaces / turn.workspace, turn.id)
    try:
        is_its_own = folder.is_dir() and not folder.is_symlink() and _belongs_to(turn, folder)
    except OSError as error:
        log.warning("%s cannot be looked at: %s", folder, error.strerror)
        return folder
    return folder if is_its_own else None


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


def _expire_folder(folder: Path, cutoff: datetime) -> None:
    """Remove a folder, unless someone has worked in it. A link is not of Enso's making."""
    try:
        if folder.is_dir() and not folder.is_symlink() and not _is_in_use(folder, cutoff):
            shutil.rmtree(folder)
    except OSError as error:
        log.warning("%s could not be removed: %s", folder, error.strerror)


def _is_in_use(folder: Path, cutoff: datetime) -> bool:
    """Whether it has changed since the cutoff, or holds a repository with work to lose."""
    if folder.stat().st_mtime >= cutoff.timestamp():
        return True
    for name, status in entries_below(folder):
        if name.endswith(".git") or status.st_mtime >= cutoff.timestamp():
            return True
    return False


def node(env: Env) -> Node:
    return woken_by(env, "retention", lambda: Sweeper(env), Tick)
