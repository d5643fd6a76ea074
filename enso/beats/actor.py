"""The heartbeat, which finds the beats that are nearly due, and the actor that each one gets."""

import logging
import shutil
from datetime import datetime, timedelta
from typing import assert_never

import trio
from attrs import Factory, define, frozen

from actors import Actor, Child, Context, Keyed, Node, Ref, Supervisor
from enso.beats import store, verdicts
from enso.beats.assessment import assess
from enso.beats.model import Beat, earliest, has_come
from enso.core.errors import EnsoError
from enso.core.times import now
from enso.home.log import tagged
from enso.operations import Env
from enso.usage.budget import background_held

# Further than the next tick, so that a beat's own timer covers the seconds in between.
LOOKAHEAD = timedelta(seconds=75)
log = logging.getLogger(__name__)


@frozen
class Wake: ...


@frozen
class Ended:
    again: bool


@frozen
class Tick: ...


@define
class BeatActor(Actor[Wake | Ended]):
    """Assesses one beat when it is due, one assessment at a time."""

    ref: str
    env: Env
    _assessment: trio.CancelScope | None = None
    _timer: trio.CancelScope = Factory(trio.CancelScope)

    async def receive(self, message: Wake | Ended, ctx: Context[Wake | Ended]) -> None:
        match message:
            case Wake():
                await self._consider(ctx)
            case Ended(again):
                self._assessment = None
                if again:
                    ctx.ref.wake(Wake())
            case _:
                assert_never(message)

    async def _consider(self, ctx: Context[Wake | Ended]) -> None:
        env = self.env
        self._timer.cancel()
        if (beat := await env.db.read(store.get, self.ref)) is None:
            return
        instant = now()
        if self._assessment:
            run = await env.db.read(store.current_run, beat.id)
            if run and run.superseded:
                self._assessment.cancel()
        elif beat.closed_at or not env.config.heartbeat.enabled or not env.admission.is_open:
            return
        elif beat.has_expired(instant):
            await env.db.write(verdicts.expire, beat.ref, instant)
            env.changed("outbox", beat.notify.chat)
        elif not has_come(beat.due_at, instant):
            self._set_timer(earliest(beat.due_at, beat.expires_at), ctx)
        elif not await background_held(env):
            self._assessment = trio.CancelScope()
            ctx.spawn(self._assess, beat, self._assessment, ctx.ref)

    def _set_timer(self, instant: datetime | None, ctx: Context[Wake | Ended]) -> None:
        async def ring(scope: trio.CancelScope, seconds: float) -> None:
            with scope:
                await trio.sleep(max(0, seconds))
                ctx.ref.wake(Wake())

        if instant and (wait := instant - now()) <= LOOKAHEAD:
            self._timer = trio.CancelScope()
            ctx.spawn(ring, self._timer, wait.total_seconds())

    async def _assess(self, beat: Beat, stop: trio.CancelScope, me: Ref[Wake | Ended]) -> None:
        env = self.env
        if env.admission.is_open:
            with env.admission.working(f"beat {beat.ref}"), tagged(beat=beat.ref):
                await assess(env, beat, stop)
            env.changed("outbox", beat.notify.chat)
        # If nothing was recorded it is still due, and trying again at once would only spin.
        me.wake(Ended(again=await env.db.read(store.get, beat.ref) != beat))


@define
class Heartbeat(Actor[Tick]):
    """On each tick: closes the runs of dead processes, wakes beats, and prunes closed ones."""

    env: Env

    async def receive(self, message: Tick, ctx: Context[Tick]) -> None:
        try:
            await self._recover()
            for ref in await self.env.db.read(store.needed_by, now() + LOOKAHEAD):
                self.env.changed("beat", ref)
            await self._prune()
        except (EnsoError, OSError) as error:  # A full disk is no reason to stop Enso.
            log.error("The heartbeat skipped a tick: %s", error)

    async def _recover(self) -> None:
        for ref in await self.env.db.read(store.abandoned):
            log.warning("A run of %s was interrupted", ref)
            beat = await self.env.db.write(verdicts.end_run, ref, "interrupted", "", "", now())
            self.env.changed("outbox", beat.notify.chat)

    async def _prune(self) -> None:
        kept = timedelta(days=min(self.env.config.heartbeat.retention_days, 36_500))
        for ref in await self.env.db.read(store.closed_before, now() - kept):
            # The directory first: without its row, nothing would come back for it.
            await trio.to_thread.run_sync(shutil.rmtree, self.env.home.heartbeat / ref, True)
            await self.env.db.write(store.delete, ref)


def branch(env: Env) -> Node:
    beats: Keyed[Wake | Ended] = Keyed("beats", lambda ref: BeatActor(ref, env))
    pulse: Ref[Tick] = Ref("pulse")
    env.on("beat", lambda ref: beats.wake(ref, Wake()))
    for topic in ("tick", "config"):
        env.on(topic, lambda _: pulse.wake(Tick()))
    return Supervisor("heartbeat", beats, Child(pulse, lambda: Heartbeat(env)))
