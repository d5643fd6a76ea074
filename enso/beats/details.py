"""A beat as operations return it."""

from collections.abc import Iterator
from datetime import datetime, time, tzinfo
from pathlib import Path
from typing import TypeVar

import apsw
from attrs import Factory, asdict, evolve, frozen

from enso.beats import store
from enso.beats.model import LATE, Action, Beat, BeatRun, Event, has_come
from enso.beats.zones import in_home_zone
from enso.core.times import now
from enso.engine import Env
from enso.sandbox import exposure

B = TypeVar("B", bound=Beat)
RECENT_RUNS = 5
BASELINE_SHOWN = 500  # Characters.


@frozen
class BeatOverview(Beat):
    schedule_words: str | None = None
    upcoming: list[datetime] = Factory(list)


@frozen
class BeatDetail(BeatOverview):
    """`baseline` is how the output of its watched command begins."""

    directory: Path = Path()
    baseline: str | None = None
    warnings: list[str] = Factory(list)
    pending: list[Event] = Factory(list)
    actions: list[Action] = Factory(list)
    runs: list[BeatRun] = Factory(list)


def overview(beat: Beat, home_zone: tzinfo) -> BeatOverview:
    beat = in_home_zone(beat, home_zone)  # No service may have seen the home's zone change yet.
    schedule = beat.schedule_in(home_zone)
    words = None
    upcoming = [beat.due_at] if beat.due_at else []
    if schedule:
        words = f"{schedule.words} ({beat.timezone})" if beat.timezone else schedule.words
    if schedule and not beat.closed_at:
        upcoming = [
            slot for slot in schedule.upcoming(now()) if not has_come(beat.expires_at, slot)
        ]
    return BeatOverview(**asdict(beat, recurse=False), schedule_words=words, upcoming=upcoming)


def detail(db: apsw.Connection, ref: str, root: Path, home_zone: tzinfo) -> BeatDetail:
    beat = store.find(db, ref)
    baseline = store.baseline(db, beat)
    return BeatDetail(
        **asdict(overview(beat, home_zone), recurse=False),
        directory=root / beat.ref,
        baseline=baseline and baseline[:BASELINE_SHOWN],
        pending=store.pending(db, beat.id),
        actions=store.actions(db, beat.id),
        runs=store.runs(db, beat.id, RECENT_RUNS),
    )


def without_mail(db: apsw.Connection, beat: B) -> B:
    """Leave out what may quote mail. `show` gives that, and exposes its caller."""
    if not exposure.has_any(db, [beat.subject]):
        return beat
    if isinstance(beat, BeatDetail):
        return evolve(beat, checkpoint="", pending=[], runs=[])
    return evolve(beat, checkpoint="")


def overviews(db: apsw.Connection, closed: bool, home_zone: tzinfo) -> list[BeatOverview]:
    return [without_mail(db, overview(beat, home_zone)) for beat in store.list_beats(db, closed)]


def warnings(beat: Beat, env: Env) -> Iterator[str]:
    yield from env.unattended
    if not env.config.heartbeat.enabled:
        yield "No beat is checked until you run: enso config set heartbeat.enabled true"
    if has_come(beat.expires_at, now()):
        yield "Its expires_at has passed, so it expires at once."
    elif has_come(beat.due_at, now() - LATE):
        yield "Its time has passed, so it runs at once."
    if beat.at and beat.at.astimezone(env.config.zone_for(beat.timezone)).time() == time():
        yield "It comes at midnight, as that day begins. For another time of day, update it."
    schedule = beat.schedule_in(env.config.zone)
    if schedule:
        yield from (f"schedule: {each}" for each in schedule.warnings)
