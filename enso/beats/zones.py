"""Keeping the beats that have no zone of their own in step with the home's."""

from datetime import datetime, timedelta, tzinfo

import apsw
from attrs import evolve

from enso.beats import store
from enso.beats.model import Beat, earliest
from enso.core.times import now, zone_named


def follow_home(db: apsw.Connection, zone: tzinfo) -> None:
    for beat in store.timed_elsewhere(db, str(zone)):
        store.save(db, in_home_zone(beat, zone))


def in_home_zone(beat: Beat, zone: tzinfo) -> Beat:
    """The beat as it is timed now that the home is in this zone."""
    if beat.home_zone == str(zone):
        return beat
    moved = evolve(beat, home_zone=str(zone))
    if beat.home_zone is None and beat.timezone == str(zone):
        # Earlier releases copied the home's zone into each beat. Any other may have been chosen.
        return evolve(moved, timezone=None)
    if beat.timezone or beat.next_at is None or not _is_slot(beat, beat.next_at):
        return moved
    slot = moved.slot_after(now())
    if slot and beat.next_at > now():
        return evolve(moved, next_at=slot)
    # It is overdue or the rule's last, so it must not be lost, and keeps its time on the clock.
    same_reading = beat.next_at.astimezone(zone_named(beat.home_zone)).replace(tzinfo=zone)
    return evolve(moved, next_at=earliest(slot, same_reading))


def _is_slot(beat: Beat, instant: datetime) -> bool:
    return beat.slot_after(instant - timedelta(seconds=1)) == instant
