"""The scheduler, which finds the jobs that may have work and wakes their actors."""

import logging
from datetime import timedelta, tzinfo
from typing import Never

import apsw
import trio
from attrs import Factory, define, evolve, field

from actors import Keyed, Node, Supervisor
from enso.config.model import Config
from enso.core.place import Place
from enso.core.times import from_ms, now, to_ms
from enso.engine import Env
from enso.engine.rounds import rounds
from enso.engine.wakeups import ConfigChanged
from enso.engine.worker import Message, Wake
from enso.jobs import events, missed, running, store
from enso.jobs.actor import JobActor
from enso.jobs.bundled import install_bundled_jobs
from enso.jobs.files import Catalog
from enso.jobs.missed import SlotsMissed
from enso.jobs.model import BrokenJob, Job, JobsChanged
from enso.jobs.overview import LAST_TICK
from enso.outbox import notices
from enso.outbox.places import owners_place
from enso.runs.continuations import ContinuationsChanged, PlanDue
from enso.store.marks import set_mark

# If the clock is set back by more than this, even the slots that have run are due again.
CLOCK_LEEWAY = timedelta(days=1)
log = logging.getLogger(__name__)


@define
class Scheduler:
    """Reads jobs/ on each tick and wakes the jobs whose slot has passed or whose events wait."""

    env: Env
    jobs: Keyed[Message[Never]]
    _catalog: Catalog = field(init=False)
    _config: Config | None = None
    _found: list[Job | BrokenJob] = Factory(list)
    _next: dict[str, tuple[tuple[str, int], int]] = Factory(dict)  # Slots, by what led to them.

    def __attrs_post_init__(self) -> None:
        self._catalog = Catalog(self.env.home)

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
        await self._wake_for_events()
        if await self.env.db.read(missed.any_unreported):
            place = owners_place(self.env)
            await self.env.db.write(_report_missed, self._found, place, self.env.config.zone)
        await self.env.db.write(set_mark, LAST_TICK, instant.isoformat())

    async def _wake_for_events(self) -> None:
        """Find what a restart, a spent budget or a disabled job has left waiting."""
        broken = {job.name: job for job in self._found if isinstance(job, BrokenJob)}
        for name in await self.env.db.read(events.jobs_with_waiting):
            self.jobs.wake(name, Wake())
            if name in broken:
                problem = broken[name].problems[0]
                text = f"Events are waiting for job `{name}`, but it cannot run: {problem}"
                await notices.tell_owner(self.env, f"stuck:{name}", "broken", text)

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
            if isinstance(job, Job) and job.schedule and job.rhythm:
                entry = known.get(job.name)
                cursor = cursors[job.name]
                if entry is None or entry[0] != cursor:
                    entry = cursor, to_ms(job.schedule.after(from_ms(cursor[1])))
                self._next[job.name] = entry
        return [name for name, (_, slot) in self._next.items() if slot <= instant]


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
        if job is None or job.schedule is None:
            continue
        is_one_slot = job.schedule.after(slots.since) >= slots.last
        if slots.reason == running.NOT_RUNNING:
            slots = evolve(slots, reason="the machine slept, or Enso was not running")
        elif is_one_slot:  # A run that outlasts the next slot is ordinary, and only listed.
            continue
        missed.tell(db, job, slots, job.header.notify or fallback, zone)


def branch(env: Env) -> Node:
    jobs: Keyed[Message[Never]] = Keyed("jobs", lambda name: JobActor(name, env))

    def on_plan(plan: PlanDue | ContinuationsChanged) -> None:
        if plan.kind == "job":
            jobs.wake(plan.name, Wake())

    env.wakeups.on(events.WorkWaits, lambda waits: jobs.wake(waits.job, Wake()))
    env.wakeups.on(PlanDue, on_plan)
    env.wakeups.on(ContinuationsChanged, on_plan)
    tick = Scheduler(env, jobs).tick
    slots = rounds(env, "slots", tick, JobsChanged, ConfigChanged, SlotsMissed)
    return Supervisor("scheduler", jobs, slots)
