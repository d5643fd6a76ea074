"""Undoing a deed: first its files, and then all the rest in one transaction.

The undo is on record before it begins, so one that is cut short is found and finished.
"""

import importlib
from collections.abc import Mapping
from functools import partial

import apsw
import trio
from attrs import Factory, frozen

from enso.beats.keeper import BeatKeeper
from enso.core import lineage
from enso.core.errors import EnsoError
from enso.core.locks import waiting_for
from enso.core.place import Place
from enso.engine import Env
from enso.history import reports, restoring, store
from enso.history.keeping import Keeper
from enso.history.model import ChangedSince, Deed, Doer, Edit, joined
from enso.history.restoring import CHANGED_SINCE, Restored
from enso.jobs.keeper import JobKeeper
from enso.jobs.model import JobsChanged
from enso.memory.access import update_index
from enso.memory.keeper import SummaryKeeper
from enso.outbox import store as outbox
from enso.store.database import transact
from enso.tables import keeper as tables
from enso.tasks.keeper import TaskKeeper

# What is on another server is put back by one of these, which are imported only if needed. Each
# has `async def put_back(env, edit)`, which does as a `Keeper`'s does and may be called twice.
_ELSEWHERE = {"mail": "enso.mail.keeper", "event": "enso.agenda.keeper"}


@frozen
class Left:
    what: str
    reason: str


@frozen
class Undone:
    """`id` is the number by which this can be undone in turn. It has none if it changed nothing."""

    undid: int
    id: int | None
    put_back: list[str] = Factory(list)
    left_alone: list[Left] = Factory(list)
    cannot_undo: list[str] = Factory(list)

    @property
    def text(self) -> str:
        lines = [f"Put back: {reports.listed(self.put_back)}."]
        if not self.put_back:
            lines = ["There was nothing to put back."]
        for reason in dict.fromkeys(each.reason for each in self.left_alone):
            things = [each.what for each in self.left_alone if each.reason == reason]
            lines.append(f"Left alone, as {reason}: {reports.listed(things)}.")
        if self.cannot_undo:
            lines.append(f"Cannot be taken back: {reports.listed(self.cannot_undo)}.")
        if self.id is not None:
            lines.append(f"This undo is number {self.id}, and can be undone too.")
        return "\n".join(lines)


async def undo(env: Env, id: int, doer: Doer) -> Undone:
    async with waiting_for(env.home.runtime / "undo.lock"):
        await _finish_interrupted(env)
        begun = await env.db.write(store.begin_undo, doer, id, lineage.myself())
        return await _carry_out(env, begun, is_resumed=False)


async def finish_interrupted(env: Env) -> None:
    if await env.db.read(store.unfinished_undos):
        async with waiting_for(env.home.runtime / "undo.lock"):
            await _finish_interrupted(env)


async def _finish_interrupted(env: Env) -> None:
    """Whoever has the lock knows that nobody else is at work on these."""
    for begun in await env.db.read(store.unfinished_undos):
        await _carry_out(env, begun, is_resumed=True)


async def _carry_out(env: Env, begun: Deed, *, is_resumed: bool) -> Undone:
    assert begun.undoes is not None
    edits = joined(await env.db.read(store.edits_of, begun.undoes))
    if any(edit.kind == "summary" for edit in edits):
        await update_index(env)
    files = [edit for edit in edits if edit.kind == "file"]
    put_back = partial(restoring.put_back, env.home, files, is_resumed=is_resumed)
    restored = await trio.to_thread.run_sync(put_back)
    for edit in reversed([each for each in edits if each.kind in _ELSEWHERE]):
        await _put_back_elsewhere(env, edit, restored)
    keepers = (BeatKeeper(env.home), JobKeeper(env.home), SummaryKeeper(), TaskKeeper())
    by_kind: dict[str, Keeper] = {keeper.kind: keeper for keeper in keepers}

    def finish(db: apsw.Connection) -> Undone:
        with tables.without_side_effects(db):
            return transact(db, lambda db: _finish(db, begun, edits, restored, by_kind))

    undone = await env.db.maintain(finish)
    env.wakeups.send(JobsChanged())
    return undone


async def _put_back_elsewhere(env: Env, edit: Edit, restored: Restored) -> None:
    try:
        made = await importlib.import_module(_ELSEWHERE[edit.kind]).put_back(env, edit)
    except ChangedSince:
        restored.left[edit.label] = CHANGED_SINCE
    except EnsoError as error:
        restored.left[edit.label] = f"its server failed ({error.message.rstrip('.')})"
    else:
        restored.done += filter(None, [made])


def _finish(
    db: apsw.Connection,
    begun: Deed,
    edits: list[Edit],
    files: Restored,
    keepers: Mapping[str, Keeper],
) -> Undone:
    assert begun.undoes is not None
    # Copies, since a busy database has this run again.
    done = list(files.done)
    left = dict(files.left)
    for edit in reversed([each for each in edits if each.kind in ("table", *keepers)]):
        made = None
        try:
            with db:
                if edit.kind == "table":
                    made, is_whole = tables.put_back(db, edit)
                    if not is_whole:
                        left[f"some rows of {edit.label}"] = CHANGED_SINCE
                else:
                    made = keepers[edit.kind].put_back(db, edit)
        except ChangedSince:
            left[edit.label] = CHANGED_SINCE
        if made is not None:
            done.append(made)
    store.end_undo(db, begun, done)
    undone = Undone(
        begun.undoes,
        begun.id if done else None,
        list(dict.fromkeys(change.what for change in reports.changes_in(done))),
        [Left(*each) for each in left.items()],
        reports.lasting_in(edits),
    )
    if done:
        _tell_the_agent(db, begun, undone)
    return undone


def _tell_the_agent(db: apsw.Connection, begun: Deed, undone: Undone) -> None:
    """Or it would go on as if its work stood. The undo of an undo is news to the same agent."""
    first = store.line_of(db, begun)[-1]
    if first.conversation and first.conversation != begun.conversation:
        text = f"The person has undone number {undone.undid} of `enso undo list`.\n{undone.text}"
        outbox.add_aside(db, Place.parse(first.conversation), text)
