"""What people and agents do to a beat. Each function is one transaction."""

import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import apsw
from attrs import evolve, fields_dict

from enso.beats import store
from enso.beats.definition import Definition
from enso.beats.model import DEFAULT_WAIT, RETRY, Action, ActionStatus, Beat, State
from enso.core.errors import EnsoError
from enso.core.times import now
from enso.engine import Caller
from enso.outbox import button_store, notices
from enso.runs import continuations

_DEFINED = [key for key in fields_dict(Definition) if key in fields_dict(Beat)]
_THE_USERS = (
    "instructions",
    "completion",
    "allowed_actions",
    "workspace",
    "notify",
    "expires_at",
    "allow",
    "on_mail",
)


def create(db: apsw.Connection, draft: Beat, caller: Caller) -> Beat:
    beat = store.insert(db, draft)
    store.add_event(db, beat.id, "created", caller.name, beat.title)
    return beat


def update(
    db: apsw.Connection,
    ref: str,
    caller: Caller,
    redraft: Callable[[], Beat],
    if_revision: int | None,
) -> Beat:
    """Change a beat. A reminder that has closed by being sent opens again if it gets a new time."""
    beat = own(db, ref, caller)
    if not (beat.reminder and beat.state == "fulfilled"):
        beat = _open_for_change(db, ref, caller, "changed")
    if if_revision not in (None, beat.revision):
        raise EnsoError(
            f"{beat.ref} is at revision {beat.revision}, not {if_revision}.",
            hint=f"Read it again: enso heartbeat show {beat.ref}",
        )
    draft = redraft()
    changes = {key: new for key in _DEFINED if (new := getattr(draft, key)) != getattr(beat, key)}
    if caller.get("BEAT") and (overreach := [key for key in _THE_USERS if key in changes]):
        raise EnsoError(f"A beat cannot change its own {overreach[0]}.", hint="Ask the user.")
    store.add_event(db, beat.id, "updated", caller.name, ", ".join(changes))
    if changes.keys() & {"at", "schedule"} or (draft.schedule and "timezone" in changes):
        changes["next_at"] = draft.next_at
    if beat.closed_at and changes.get("next_at"):
        changes |= {"state": "active", "closed_at": None}
        button_store.withdraw(db, beat.subject, "Moved to a new time.")
    if changes.get("gate"):  # As at creation, so that the gate can be tried first.
        changes["state"] = "paused"
    return store.save(db, evolve(beat, revision=beat.revision + 1, **changes))


def pause(db: apsw.Connection, ref: str, caller: Caller, message: str) -> Beat:
    beat = _open_for_change(db, ref, caller, "paused")
    if beat.state != "paused":
        store.add_event(db, beat.id, "paused", caller.name, message)
    return store.save(db, evolve(beat, state="paused"))


def resume(db: apsw.Connection, ref: str, caller: Caller, message: str, root: Path) -> Beat:
    beat = _open(db, ref, caller, "resumed")
    if beat.gate and not (gate := root / beat.ref / beat.gate).is_file():
        raise EnsoError(
            f"{beat.ref} has no gate yet.",
            hint=f"Write {gate}, or give gate_script to: enso heartbeat update {beat.ref}",
        )
    if beat.state == "active":
        return beat
    store.add_event(db, beat.id, "resumed", caller.name, message)
    notices.settle(db, beat.subject)
    will_wake = beat.followup_at or (beat.on_mail and not store.pending(db, beat.id))
    next_at = beat.slot_after(now()) or beat.next_at or (None if will_wake else now())
    beat = evolve(beat, state="active", next_at=next_at, problem="")
    return store.save(db, evolve(beat, gate_failures=0, run_failures=0, waits=0))


def close(db: apsw.Connection, ref: str, caller: Caller, state: State, message: str) -> Beat:
    beat = _open_for_change(db, ref, caller, state)
    store.settle(db, beat.id)
    button_store.withdraw(db, beat.subject)
    return end(db, evolve(beat, problem=""), state, caller.name, message)


def end(db: apsw.Connection, beat: Beat, state: State, actor: str, message: str) -> Beat:
    store.add_event(db, beat.id, state, actor, message)
    continuations.end(db, "beat", beat.ref)
    closed = evolve(beat, state=state, closed_at=now(), next_at=None, followup_at=None)
    return store.save(db, closed)


def wait(
    db: apsw.Connection,
    ref: str,
    caller: Caller,
    message: str,
    followup_at: datetime | None,
    checkpoint: str | None,
) -> Beat:
    """Settle the pending evidence, and carry on."""
    beat = _open_for_change(db, ref, caller, "kept waiting")
    store.settle(db, beat.id)
    store.add_event(db, beat.id, "waiting", caller.name, message)
    beat = evolve(
        beat,
        # A retry that Enso had planned is no longer needed.
        followup_at=followup_at or (None if beat.run_failures else beat.followup_at),
        checkpoint=beat.checkpoint if checkpoint is None else checkpoint,
        waits=beat.waits + 1,
        run_failures=0,
        problem="",
    )
    is_untimed = beat.next_at is None and not beat.schedule
    if is_untimed and (beat.gate or beat.watch):
        beat = evolve(beat, next_at=now() + RETRY)
    elif is_untimed and beat.followup_at is None and not beat.on_mail:
        beat = evolve(beat, followup_at=now() + DEFAULT_WAIT)
    return store.save(db, beat)


def note(db: apsw.Connection, ref: str, caller: Caller, message: str) -> Beat:
    beat = own(db, ref, caller)
    store.add_event(db, beat.id, "note", caller.name, message)
    return beat


def begin_action(db: apsw.Connection, ref: str, caller: Caller, key: str, message: str) -> Action:
    """Claim a key. Only one that is new, or known to have failed, may be tried."""
    if not re.fullmatch(r"\S(.{0,198}\S)?", key):
        raise EnsoError("An action's key is one line of up to 200 characters, like email-shop.")
    beat = own(db, ref, caller)
    earlier = store.action(db, beat.id, key)
    if earlier and earlier.status == "succeeded":
        raise EnsoError(f"The action {key} of {beat.ref} already succeeded.", hint="Do not repeat.")
    if earlier and earlier.status != "failed":
        raise EnsoError(
            f"The action {key} of {beat.ref} was begun, and whether it happened is uncertain.",
            hint=f"Find out, then record it: enso heartbeat action-result {beat.ref} {key} "
            "--status succeeded (or failed)",
        )
    # A run that has just completed its beat may still tell the user so.
    if not (beat.state == "fulfilled" and caller.get("BEAT_RUN_ID")):
        _open(db, ref, caller, "acted on")
    return _record(db, beat, caller.name, key, "pending", message)


def end_action(
    db: apsw.Connection, ref: str, caller: Caller, key: str, status: ActionStatus, message: str
) -> Action:
    beat = store.find(db, ref)  # What happened is worth recording, even from a superseded run.
    _check_beat(beat, caller)
    earlier = store.action(db, beat.id, key)
    if earlier is None:
        raise EnsoError(
            f"{beat.ref} has no action {key}.",
            hint=f"Record one before trying it: enso heartbeat action {beat.ref} {key}",
        )
    if earlier.status != "succeeded":
        return _record(db, beat, caller.name, key, status, message)
    if status != "succeeded":
        raise EnsoError(f"The action {key} of {beat.ref} already succeeded, and that is final.")
    return earlier


def record_sent(db: apsw.Connection, ref: str, caller: Caller, key: str) -> None:
    """Spend a key on a message. It is queued in the same transaction, so it cannot be in doubt."""
    begin_action(db, ref, caller, key, "")
    end_action(db, ref, caller, key, "succeeded", "")


def mark_actions_uncertain(db: apsw.Connection, beat: Beat) -> None:
    """Mark pending actions as uncertain, since their run has ended without their result."""
    for action in store.actions(db, beat.id):
        if action.status == "pending":
            _record(db, beat, "enso", action.key, "uncertain", "Its run ended without a result.")


def _record(
    db: apsw.Connection, beat: Beat, actor: str, key: str, status: ActionStatus, message: str
) -> Action:
    store.add_event(db, beat.id, f"action_{status}", actor, f"{key}: {message}" if message else key)
    return store.set_action(db, beat.id, key, status, message)


def _open_for_change(db: apsw.Connection, ref: str, caller: Caller, verb: str) -> Beat:
    """Return an open beat that is about to change. A change from outside supersedes its run."""
    beat = _open(db, ref, caller, verb)
    if not caller.get("BEAT_RUN_ID"):
        store.supersede(db, beat.id)
    return beat


def _open(db: apsw.Connection, ref: str, caller: Caller, verb: str) -> Beat:
    beat = own(db, ref, caller)
    if beat.closed_at:
        raise EnsoError(
            f"{beat.ref} is already {beat.state}, so it cannot be {verb}.",
            hint=f"See how it ended: enso heartbeat history {beat.ref}",
        )
    return beat


def own(db: apsw.Connection, ref: str, caller: Caller) -> Beat:
    """Return a beat, unless the caller is a run that does not speak for it."""
    beat = store.find(db, ref)
    _check_beat(beat, caller)
    run_id = caller.get("BEAT_RUN_ID")
    if run_id:
        run = store.current_run(db, beat.id)
        if run is None or str(run.id) != run_id or run.superseded:
            raise EnsoError(f"This run no longer speaks for {beat.ref}.", hint="Stop here.")
    return beat


def _check_beat(beat: Beat, caller: Caller) -> None:
    callers_beat = caller.get("BEAT")
    if callers_beat and callers_beat != beat.ref:
        raise EnsoError(f"This is a run of {callers_beat}, so it cannot act on {beat.ref}.")
