"""Reminders: beats that send their text and start no agent. Each function is one transaction."""

from datetime import datetime, timedelta, tzinfo

import apsw
from attrs import evolve

from enso.beats import lifecycle, store
from enso.beats.model import OVERDUE, Beat, has_come
from enso.core.errors import EnsoError
from enso.core.times import now
from enso.core.wording import when
from enso.engine import Caller
from enso.outbox import button_store
from enso.outbox import store as outbox
from enso.outbox.model import Action, Offer
from enso.schedules.schedule import slots_between

SNOOZE = timedelta(hours=1)


def send(db: apsw.Connection, ref: str, zone: tzinfo) -> None:
    """Queue a reminder that is due and move it on, so that no restart loses or repeats it."""
    instant = now()
    beat = store.get(db, ref)
    if beat is None or beat.due_at is None or beat.due_at > instant:
        return
    lateness = _lateness(beat, beat.due_at, instant, zone)
    text = f"{beat.instructions}\n\n{lateness}".strip()
    actions = [
        Action("Done", "beats.done", {"ref": beat.ref}),
        Action("Snooze", "beats.snooze", {"ref": beat.ref}),
    ]
    subject = f"beat:{beat.ref}"
    outbox.add_reminder(db, beat.notify, Offer(text, actions, subject), subject)
    store.add_event(db, beat.id, "reminded", "enso", lateness)
    beat = evolve(beat, last_check_at=instant, followup_at=None)
    if has_come(beat.next_at, instant):
        beat = evolve(beat, next_at=beat.slot_after(instant))
    if beat.next_at:
        store.save(db, beat)
    else:
        lifecycle.end(db, beat, "fulfilled", "enso", "The reminder was sent.")


def _lateness(beat: Beat, due_at: datetime, instant: datetime, zone: tzinfo) -> str:
    """A remark on when the reminder was due, if that was long ago or more than once."""
    schedule = beat.parsed_schedule
    last = schedule.latest(due_at, instant) if schedule else None
    if schedule and last:
        return f"(This was due {slots_between(schedule, due_at, last, zone)}.)"
    if instant - due_at > OVERDUE:
        return f"(This was due at {when(due_at, zone)}.)"
    return ""


def mark_done(db: apsw.Connection, ref: str, caller: Caller) -> None:
    """Record that what was last sent has been dealt with. A schedule goes on."""
    beat = _sent_reminder(db, ref, caller)
    store.add_event(db, beat.id, "done", caller.name)
    button_store.withdraw(db, f"beat:{beat.ref}", "Done.")


def snooze(db: apsw.Connection, ref: str, caller: Caller) -> datetime:
    """Have a reminder come once more, even one that has closed by being sent. Returns when."""
    beat = _sent_reminder(db, ref, caller)
    again = now() + SNOOZE
    if beat.state not in ("active", "fulfilled"):
        raise EnsoError(f"{beat.ref} is {beat.state}, so it cannot be snoozed.")
    if has_come(beat.expires_at, again):
        raise EnsoError(f"{beat.ref} expires within the hour, so it cannot be snoozed.")
    store.add_event(db, beat.id, "snoozed", caller.name)
    if beat.closed_at:
        store.save(db, evolve(beat, state="active", closed_at=None, next_at=again))
    else:
        store.save(db, evolve(beat, followup_at=again))
    return again


def _sent_reminder(db: apsw.Connection, ref: str, caller: Caller) -> Beat:
    beat = lifecycle.own(db, ref, caller)
    if not (beat.reminder and beat.last_check_at):
        raise EnsoError(f"{beat.ref} is not a reminder that has been sent.")
    return beat
