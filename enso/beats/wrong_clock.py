"""Undoing what a clock that was ahead did to the timing of beats, once it has come back.

A check or an event that is dated in the future gives it away. Left alone, the beat would stay
silent until that date.
"""

from datetime import datetime

import apsw
from attrs import evolve

from enso.beats import store
from enso.beats.model import DEFAULT_WAIT, OVERDUE, Beat, Event
from enso.core.times import now
from enso.jobs.scheduler import CLOCK_LEEWAY


def to_correct(db: apsw.Connection) -> list[Beat]:
    """The beats whose timing came from a wrong clock, each as it should be."""
    instant = now()
    found = []
    for beat in store.dated_after(db, instant + OVERDUE):
        corrected = _corrected(db, beat, instant)
        if corrected == beat:
            continue
        if beat.last_check_at and beat.last_check_at > instant:
            corrected = evolve(corrected, last_check_at=instant)
        found.append(corrected)
    return found


def correct(db: apsw.Connection) -> None:
    """Store the corrections. Their new dates keep a beat from being corrected twice."""
    for beat in to_correct(db):
        store.add_event(db, beat.id, "rescheduled", "enso", "The clock was set back.")
        store.save(db, beat)


def _corrected(db: apsw.Connection, beat: Beat, instant: datetime) -> Beat:
    (latest,) = store.history(db, beat.id, limit=1)
    if beat.closed_at:
        return _reopened(db, beat, latest, instant)
    wrong_time = max(latest.at, beat.last_check_at or instant)
    ahead_by = wrong_time - instant
    if beat.followup_at and _was_counted_from(wrong_time, beat.followup_at, latest, instant):
        beat = evolve(beat, followup_at=max(instant, beat.followup_at - ahead_by))
    slot = beat.slot_after(instant)
    if slot is None and beat.next_at and beat.at and beat.next_at != beat.at:
        # This is a snooze or another try at the gate, which was counted from the wrong time.
        return evolve(beat, next_at=max(beat.at, beat.next_at - ahead_by))
    if slot and beat.next_at and slot < beat.next_at and not _was_kept(db, beat, slot, instant):
        return evolve(beat, next_at=slot)
    return beat


def _was_counted_from(
    wrong_time: datetime, followup_at: datetime, latest: Event, instant: datetime
) -> bool:
    """Whether a follow-up is one of Enso's short delays, or someone chose it on a wrong date."""
    if wrong_time <= followup_at <= wrong_time + DEFAULT_WAIT + OVERDUE:
        return True
    return latest.kind in ("waiting", "snoozed") and latest.at - instant > CLOCK_LEEWAY


def _reopened(db: apsw.Connection, beat: Beat, latest: Event, instant: datetime) -> Beat:
    """A reminder that was sent too early comes again at its time, unless it was dealt with."""
    is_unanswered = beat.reminder and (latest.kind, latest.actor) == ("fulfilled", "enso")
    if not is_unanswered or beat.at is None or beat.at <= instant:
        return beat
    if _was_kept(db, beat, beat.at, instant):
        return beat
    return evolve(beat, state="active", closed_at=None, next_at=beat.at)


def _was_kept(db: apsw.Connection, beat: Beat, slot: datetime, instant: datetime) -> bool:
    """Whether the clock went through this time within a day, and the beat was served at it."""
    if beat.last_check_at is None or beat.last_check_at - instant > CLOCK_LEEWAY:
        return False
    if beat.reminder:
        return store.was_sent_between(db, beat.id, slot, slot + OVERDUE)
    return slot <= beat.last_check_at <= slot + OVERDUE
