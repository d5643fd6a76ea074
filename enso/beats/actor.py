"""The heartbeat, which finds the beats that are nearly due, and the actor that each one gets."""

import logging
from datetime import timedelta
from functools import partial
from typing import Never

from actors import Keyed, Node, Supervisor
from enso.beats import reminders, store, verdicts, wrong_clock, zones
from enso.beats.assessment import assess
from enso.beats.model import Beat, BeatChanged, earliest, has_come
from enso.core.times import now
from enso.engine import Env
from enso.engine.rounds import rounds
from enso.engine.wakeups import ConfigChanged
from enso.engine.worker import Message, Wake, Worker
from enso.runs.budget import background_held
from enso.runs.continuations import LOOKAHEAD_SECONDS
from enso.runs.lifecycle import abandoned_runs, admitted

LOOKAHEAD = timedelta(seconds=LOOKAHEAD_SECONDS)
log = logging.getLogger(__name__)


class BeatActor(Worker[Beat, Never]):
    """Assesses one beat when it is due, one assessment at a time."""

    def __init__(self, ref: str, env: Env) -> None:
        self._ref = ref
        self._env = env

    async def next_work(self) -> Beat | None:
        env = self._env
        beat = await env.db.read(store.get, self._ref)
        if beat is None or beat.closed_at:
            return None
        if not env.config.heartbeat.enabled or not env.admission.is_open:
            return None
        instant = now()
        if beat.has_expired(instant):
            await env.db.write(verdicts.expire, beat.ref, instant)
            return None
        if has_come(beat.due_at, instant):
            if not beat.reminder and await background_held(env):
                return None
            return beat
        next_look = earliest(beat.due_at, beat.expires_at)
        if next_look and next_look - instant <= LOOKAHEAD:
            self.wake_after((next_look - instant).total_seconds())
        return None

    async def woken_while_busy(self, work: Beat) -> None:
        run = await self._env.db.read(store.current_run, work.id)
        if run and run.superseded:
            self.cancel_work()

    async def perform(self, work: Beat) -> None:
        with admitted(self._env, "beat", work.ref) as is_admitted:
            if is_admitted and work.reminder:
                zone = self._env.config.zone_for(work.timezone)
                await self._env.db.write_with_retry(reminders.send, work.ref, zone)
            elif is_admitted:
                await assess(self._env, work)


async def _pulse(env: Env) -> None:
    """Close the runs of dead processes, and wake the beats that are nearly due."""
    for run_id in await abandoned_runs(env, of_beats=True):
        ref = await env.db.read(store.ref_of_run, run_id)
        log.warning("A run of %s was interrupted", ref)
        await env.db.write(verdicts.end_run, ref, "interrupted", "", "", now())
    zone = env.config.zone
    if await env.db.read(store.timed_elsewhere, str(zone)):
        await env.db.write(zones.follow_home, zone)
    if await env.db.read(wrong_clock.to_correct):
        await env.db.write(wrong_clock.correct)
    for ref in await env.db.read(store.needed_by, now() + LOOKAHEAD):
        env.wakeups.send(BeatChanged(ref))


def branch(env: Env) -> Node:
    beats: Keyed[Message[Never]] = Keyed("beats", lambda ref: BeatActor(ref, env))
    env.wakeups.on(BeatChanged, lambda changed: beats.wake(changed.ref, Wake()))
    return Supervisor("heartbeat", beats, rounds(env, "pulse", partial(_pulse, env), ConfigChanged))
