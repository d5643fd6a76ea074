"""How an operation keeps the earlier state of what it changes in the database."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import apsw
from attrs import evolve

from enso.core.documents import to_json
from enso.engine import Caller, Env
from enso.history import store
from enso.history.model import ChangedSince, Doer, Edit, Kind

State = dict[str, Any]


def doer_for(caller: Caller) -> Doer | None:
    """The turn or run that the caller is part of, if any."""
    run_id = caller.get("RUN_ID") or caller.get("BEAT_RUN_ID")
    origin = caller.origin
    if run_id:
        return Doer(f"run:{run_id}", caller.workspace, is_guarded=caller.has_consent)
    if origin and caller.turn_id:
        key = f"turn:{caller.turn_id}"
        return Doer(key, caller.workspace, origin.conversation, caller.has_consent)
    return None


async def doer_of(env: Env) -> Doer | None:
    """Like `doer_for`, but right for a warm process too, whose variables name its first turn."""
    doer = doer_for(env.caller)
    if doer is None or not doer.conversation:
        return doer
    running = await env.db.glance(store.running_turn, env.caller.conversation or "")
    return evolve(doer, key=f"turn:{running}") if running else doer


class Keeper(ABC):
    """Reads and restores one kind of thing. Each feature that can be undone has one."""

    kind: Kind

    @abstractmethod
    def read(self, db: apsw.Connection, subject: str) -> State | None:
        """What someone can set of the thing, without what changes by itself. None if absent."""

    @abstractmethod
    def write(self, db: apsw.Connection, subject: str, state: State | None) -> None:
        """Make it so, or raise `ChangedSince`."""

    def state(self, db: apsw.Connection, subject: str) -> str | None:
        found = self.read(db, subject)
        return None if found is None else to_json(found)

    @contextmanager
    def changing(
        self, db: apsw.Connection, doer: Doer | None, subject: str, label: str
    ) -> Iterator[None]:
        """Keep what the block does to the thing, in the block's own transaction."""
        before = self.state(db, subject) if doer else None
        yield
        self.note(db, doer, subject, label, before)

    def note(
        self, db: apsw.Connection, doer: Doer | None, subject: str, label: str, before: str | None
    ) -> None:
        """Keep that the thing has just changed from `before`, which is None if it is new."""
        after = self.state(db, subject) if doer else before
        if after != before:
            store.record(db, doer, [Edit(self.kind, label, subject, before, after)])

    def put_back(self, db: apsw.Connection, edit: Edit) -> Edit | None:
        """Undo an edit, and return the edit that this was. None if there was nothing to do."""
        current = self.state(db, edit.subject)
        if current == edit.before:
            return None
        if current != edit.after:
            raise ChangedSince
        self.write(db, edit.subject, json.loads(edit.before or "null"))
        return evolve(edit, before=current, after=self.state(db, edit.subject))
