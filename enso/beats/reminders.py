"""Reminders: beats that send their text and start no agent. Each function is one transaction."""

from datetime import datetime, time, timedelta, tzinfo
from typing import Literal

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

Until = Literal["hour", "evening", "tomorrow"]

_HOUR = timedelta(hours=1)
_EVENING = time(18)
_MORNING = time(9)
_NIGHT = timedelta(hours=4)  # Until this long after midnight, tomorrow is the coming morning.
_SNOOZES: dict[Until, str] = {
    "hour": "Snooze 1 hour",
    "evening": "This evening",
    "tomorrow": "Tomorrow",
}


def send(db: apsw.Connection, ref: str, zone: tzinfo) -> None:
    """Queue a reminder that is due and move it on, so that no restart loses or repeats it."""
    instant = now()
    beat = store.get(db, ref)
    if beat is None or beat.due_at is None or beat.due_at > instant:
        return
    lateness = _lateness(beat, beat.due_at, instant, zone)
    text = f"{beat.instructions}\n\n{lateness}".strip()
    offer = Offer(text, _buttons(beat, instant, zone), beat.subject)
    outbox.add_reminder(db, beat.notify, offer, beat.subject)
    store.add_event(db, beat.id, "reminded", "enso", lateness)
    beat = evolve(beat, last_check_at=instant, followup_at=None)
    if has_come(beat.next_at, instant):
        beat = evolve(beat, next_at=beat.slot_after(instant))
    if beat.next_at:
        store.save(db, beat)
    else:
        lifecycle.end(db, beat, "fulfilled", "enso", "The reminder was sent.")


def _buttons(beat: Beat, instant: datetime, zone: tzinfo) -> list[Action]:
    """Done, and a button for each snooze that is in time and differs from the one before."""
    actions: dict[datetime, Action] = {}
    for until, label in _SNOOZES.items():
        again = _snoozed_to(until, instant, zone)
        if not has_come(beat.expires_at, again):
            snoozing = Action(label, "beats.snooze", {"ref": beat.ref, "until": until})
            actions.setdefault(again, snoozing)
    return [Action("Done", "beats.done", {"ref": beat.ref}), *actions.values()]


def _snoozed_to(until: Until, instant: datetime, zone: tzinfo) -> datetime:
    """A press may come late, so once it is nearly evening, that too is in an hour."""
    local = instant.astimezone(zone)
    if until == "tomorrow":
        return datetime.combine((local - _NIGHT).date() + timedelta(days=1), _MORNING, zone)
    if until == "evening":
        return max(datetime.combine(local.date(), _EVENING, zone), instant + _HOUR)
    return instant + _HOUR


def _lateness(beat: Beat, due_at: datetime, instant: datetime, zone: tzinfo) -> str:
    """A remark on when the reminder was due, if that was long ago or more than once."""
    schedule = beat.schedule_in(zone)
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
    button_store.withdraw(db, beat.subject, "Done.")


def snooze(db: apsw.Connection, ref: str, caller: Caller, until: Until, zone: tzinfo) -> datetime:
    """Have a reminder come once more, even one that has closed by being sent. Returns when."""
    beat = _sent_reminder(db, ref, caller)
    again = _snoozed_to(until, now(), zone)
    if beat.state not in ("active", "fulfilled"):
        raise EnsoError(f"{beat.ref} is {beat.state}, so it cannot be snoozed.")
    if has_come(beat.expires_at, again):
        raise EnsoError(f"{beat.ref} expires before then, so it cannot be snoozed.")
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
