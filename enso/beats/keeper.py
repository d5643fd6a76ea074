"""A beat as history keeps it: its definition, its gate and whether it is on."""

from contextlib import suppress

import apsw
from attrs import evolve

from enso.beats import lifecycle, store
from enso.beats.model import GATE, Beat
from enso.core.documents import to_json
from enso.core.times import now
from enso.history.keeping import Keeper, State
from enso.history.model import ChangedSince
from enso.home.paths import Home
from enso.outbox import button_store
from enso.runs.scripts import save_script
from enso.store.rows import with_fields

_TIMING = ("state", "at", "schedule", "timezone")
_KEPT = (
    *_TIMING,
    *("title", "instructions", "completion", "allowed_actions", "workspace", "agent", "notify"),
    *("gate", "llm_checks", "expires_at", "timeout", "gate_timeout", "allow", "on_mail"),
    "watch",
)


def label_of(beat: Beat) -> str:
    return f"{'reminder' if beat.reminder else 'follow-up'} {beat.ref}"


class BeatKeeper(Keeper):
    kind = "beat"

    def __init__(self, home: Home) -> None:
        self._home = home

    def read(self, db: apsw.Connection, subject: str) -> State | None:
        beat = store.get(db, subject)
        if beat is None:
            return None
        script = ""
        with suppress(OSError, ValueError):
            script = (self._home.heartbeat / beat.ref / GATE).read_text("utf-8")
        return {key: getattr(beat, key) for key in _KEPT} | {"script": script}

    def write(self, db: apsw.Connection, subject: str, state: State | None) -> None:
        """A beat that did not exist is cancelled, so that what it has done stays on record."""
        beat = store.get(db, subject)
        if beat is None:
            raise ChangedSince
        store.supersede(db, beat.id)
        if state is not None:
            script = state.pop("script")
            if script:
                save_script(self._home.heartbeat / beat.ref / GATE, script)
            beat = _redefined(beat, state)
        if state is None or beat.state not in ("active", "paused"):
            button_store.withdraw(db, beat.subject)
            lifecycle.end(db, beat, beat.state if state else "cancelled", "undo", "")
        else:
            store.add_event(db, beat.id, "updated", "undo")
            store.save(db, beat)


def _redefined(beat: Beat, state: State) -> Beat:
    earlier = evolve(with_fields(beat, state), revision=beat.revision + 1, closed_at=None)
    if all(to_json(getattr(beat, key)) == to_json(getattr(earlier, key)) for key in _TIMING):
        return earlier
    return evolve(earlier, next_at=earlier.slot_after(now()) or earlier.at)
