"""The scheduler, which finds the jobs that may have work and wakes their actors."""

import logging
from datetime import timedelta, tzinfo
from typing import assert_never

import apsw
import trio
from attrs import Factory, define, evolve, field

from actors import Actor, Child, Context, Keyed, Node, Ref, Supervisor
from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.core.times import from_ms, now, to_ms
from enso.engine import Env
from enso.engine.wakeups import ConfigChanged, Tick
from enso.engine.worker import Wake
from enso.jobs import actor, missed, running, store
from enso.jobs.bundled import install_bundled_jobs
from enso.jobs.files import Catalog
from enso.jobs.missed import SlotsMissed
from enso.jobs.model import BrokenJob, Job, JobsChanged, StageMayHaveWork
from enso.jobs.overview import LAST_TICK
from enso.outbox.places import fallback_place
from enso.store.marks import set_mark

# If the clock is set back by more than this, even the slots that have run are due again.
CLOCK_LEEWAY = timedelta(days=1)
log = logging.getLogger(__name__)


@define
class Scheduler(Actor[Tick | StageMayHaveWork]):
    """Reads jobs/ on each tick and wakes the jobs whose slot has passed or whose stage may work."""

    env: Env
    jobs: Keyed[actor.Message]
    _catalog: Catalog = field(init=False)
    _config: Config | None = None
    _found: list[Job | BrokenJob] = Factory(list)
    _next: dict[str, tuple[tuple[str, int], int]] = Factory(dict)  # Slots, by what led to them.

    def __attrs_post_init__(self) -> None:
        self._catalog = Catalog(self.env.home)

    async def receive(
        self, message: Tick | StageMayHaveWork, ctx: Context[Tick | StageMayHaveWork]
    ) -> None:
        match message:
            case Tick():
                try:
                    await self.tick()
                except (EnsoError, OSError) as error:  # A full disk is no reason to stop Enso.
                    log.error("The scheduler skipped a tick: %s", error)
            case StageMayHaveWork(project):
                self._wake_stages(project)
            case _:
                assert_never(message)

    async def tick(self) -> None:
        await running.recover(self.env)
        await self._scan()
        instant = now()
        cursors = await self.env.db.read(store.cursors)
        if any(cursor > to_ms(instant) for _, cursor in cursors.values()):
            await self.env.db.write(_follow_clock_back, self._found)
            cursors = await self.env.db.read(store.cursors)
        rhythms = {job.name: job.rhythm for job in self._found if isinstance(job, Job)}
        fresh = {
            name: rhythm
            for name, rhythm in rhythms.items()
            if name not in cursors or cursors[name][0] != rhythm
        }
        gone = list(cursors.keys() - {job.name for job in self._found})
        if fresh or gone:
            await self.env.db.write(store.reset, fresh, gone, instant)
            cursors |= {name: (rhythm, to_ms(instant)) for name, rhythm in fresh.items()}
        for name in await trio.to_thread.run_sync(self._passed, cursors, to_ms(instant)):
            self.jobs.wake(name, Wake())
        self._wake_stages("")
        if await self.env.db.read(missed.any_unreported):
            place = fallback_place(self.env)
            await self.env.db.write(_report_missed, self._found, place, self.env.config.zone)
        await self.env.db.write(set_mark, LAST_TICK, instant.isoformat())

    async def _scan(self) -> None:
        config = self.env.config
        if config is not self._config:
            await trio.to_thread.run_sync(install_bundled_jobs, self.env.home, config)
        known = [job for job in self._found if isinstance(job, BrokenJob)]
        self._config = config
        self._found = await trio.to_thread.run_sync(self._catalog.scan, config)
        for job in self._found:
            if isinstance(job, BrokenJob) and job not in known:
                log.warning("The job %s cannot run: %s", job.name, "; ".join(job.problems))

    def _passed(self, cursors: dict[str, tuple[str, int]], instant: int) -> list[str]:
        known = self._next
        self._next = {}
        for job in self._found:
            if isinstance(job, Job) and job.schedule and job.header.enabled:
                entry = known.get(job.name)
                cursor = cursors[job.name]
                if entry is None or entry[0] != cursor:
                    entry = cursor, to_ms(job.schedule.after(from_ms(cursor[1])))
                self._next[job.name] = entry
        return [name for name, (_, slot) in self._next.items() if slot <= instant]

    def _wake_stages(self, project: str) -> None:
        for job in self._found:
            if isinstance(job, Job) and job.header.stage and project in ("", job.header.project):
                self.jobs.wake(job.name, Wake())


def _follow_clock_back(db: apsw.Connection, found: list[Job | BrokenJob]) -> None:
    """Give back the slots that a wrong clock leapt over, or their jobs would wait for that date."""
    instant = now()
    for job in found:
        state = store.state(db, job.name)
        if isinstance(job, BrokenJob) or job.schedule is None or state is None:
            continue
        slot = job.schedule.after(instant)
        if state.cursor < slot:
            continue
        if state.cursor - instant > CLOCK_LEEWAY or not missed.has_run(db, job.name, slot):
            missed.give_back(db, job.name, instant)


def _report_missed(
    db: apsw.Connection, found: list[Job | BrokenJob], fallback: Place, zone: tzinfo
) -> None:
    """Tell of the slots that went by while Enso was away. The rows go in the same transaction."""
    jobs = {job.name: job for job in found if isinstance(job, Job)}
    for slots in missed.take_unreported(db):
        job = jobs.get(slots.job)
        # A stage's job needs no slot: it starts as soon as there is work.
        if job is None or job.schedule is None or job.header.stage:
            continue
        is_one_slot = job.schedule.after(slots.since) >= slots.last
        if slots.reason == running.NOT_RUNNING:
            slots = evolve(slots, reason="the machine slept, or Enso was not running")
        elif is_one_slot:  # A run that outlasts the next slot is ordinary, and only listed.
            continue
        missed.tell(db, job, slots, job.header.notify or fallback, zone)


def branch(env: Env, jobs: actor.JobActors) -> Node:
    scheduler: Ref[Tick | StageMayHaveWork] = Ref("slots")
    for kind in (Tick, JobsChanged, ConfigChanged, SlotsMissed):
        env.wakeups.on(kind, lambda _: scheduler.wake(Tick()))
    env.wakeups.on(StageMayHaveWork, scheduler.wake)
    return Supervisor("scheduler", jobs.node, Child(scheduler, lambda: Scheduler(env, jobs.node)))
