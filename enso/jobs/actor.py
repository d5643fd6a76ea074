"""The scheduler, which finds the jobs that have work, and the actor that each job gets."""

import logging
from datetime import timedelta
from typing import assert_never

import trio
from attrs import Factory, define, field, frozen

from actors import Actor, Child, Context, Keyed, Node, Ref, Supervisor
from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.core.times import from_ms, now, to_ms
from enso.jobs import running, store
from enso.jobs.bundled import install_bundled_jobs
from enso.jobs.files import Catalog, read_job
from enso.jobs.model import BrokenJob, Due, Job, Trigger, due
from enso.jobs.overview import LAST_TICK
from enso.jobs.stages import Stages
from enso.operations import Env
from enso.store.marks import set_mark
from enso.usage.budget import background_held

# A cursor further ahead than this came from a wrong clock, and would silence its job until then.
CLOCK_SLACK = timedelta(days=1)
log = logging.getLogger(__name__)


@frozen
class Wake: ...


@frozen
class Ended:
    held_task: bool


@frozen
class Tick: ...


@frozen
class Ready:
    project: str  # Empty for every project.


@define
class JobActor(Actor[Wake | Ended]):
    """Decides, on each wake, whether its job runs now. Nothing queues behind a run."""

    name: str
    env: Env
    stages: Stages
    _busy: bool = False
    _woken: bool = False

    async def receive(self, message: Wake | Ended, ctx: Context[Wake | Ended]) -> None:
        match message:
            case Wake():
                self._woken = self._busy
                await self._consider(ctx)
            case Ended(held_task):
                self._busy = False
                if held_task or self._woken:
                    ctx.ref.wake(Wake())
            case _:
                assert_never(message)

    async def _consider(self, ctx: Context[Wake | Ended]) -> None:
        env = self.env
        job = read_job(env.home, env.config, self.name)
        if isinstance(job, BrokenJob) or not job.header.enabled or not env.admission.is_open:
            return
        state = await env.db.read(store.state, self.name)
        slot = due(job, state.cursor, now()) if state and state.rhythm == job.rhythm else None
        if slot and (self._busy or not slot.fires):
            why = "the run before it had not finished" if slot.fires else "Enso was not running"
            await running.miss(env, job, slot, why)
            slot = None
        if self._busy:
            return
        if job.header.stage and not await self._has_work(job):
            if slot:
                await env.db.write(store.pass_slot, self.name, slot, "Enso was not running")
        elif slot or job.header.stage:
            self._busy = True
            ctx.spawn(self._run, job, slot, ctx.ref)

    async def _has_work(self, job: Job) -> bool:
        if not await self.stages.ready(job.header.project or "", job.header.stage or ""):
            return False
        return not (job.header.agent and await background_held(self.env))

    async def _run(self, job: Job, slot: Due | None, me: Ref[Wake | Ended]) -> None:
        trigger: Trigger = "schedule" if slot else "ready"
        run = None
        if self.env.admission.is_open:
            with self.env.admission.working(f"job {job.name}"):
                run = await running.run_job(self.env, job, self.stages, trigger, slot)
        # Only a run that got a task is sure to have changed something; any other would spin.
        me.wake(Ended(bool(run and run.task)))


@define
class Scheduler(Actor[Tick | Ready]):
    """Reads jobs/ on each tick and wakes the jobs whose slot has passed or whose stage may work."""

    env: Env
    jobs: Keyed[Wake | Ended]
    _catalog: Catalog = field(init=False)
    _config: Config | None = None
    _found: list[Job | BrokenJob] = Factory(list)
    _next: dict[str, tuple[tuple[str, int], int]] = Factory(dict)  # Slots, by what led to them.

    def __attrs_post_init__(self) -> None:
        self._catalog = Catalog(self.env.home)

    async def receive(self, message: Tick | Ready, ctx: Context[Tick | Ready]) -> None:
        match message:
            case Tick():
                try:
                    await self.tick()
                except (EnsoError, OSError) as error:  # A full disk is no reason to stop Enso.
                    log.error("The scheduler skipped a tick: %s", error)
            case Ready(project):
                self._wake_stages(project)
            case _:
                assert_never(message)

    async def tick(self) -> None:
        await running.recover(self.env)
        await self._scan()
        instant = now()
        cursors = await self.env.db.read(store.cursors)
        rhythms = {job.name: job.rhythm for job in self._found if isinstance(job, Job)}
        horizon = to_ms(instant + CLOCK_SLACK)
        fresh = {
            name: rhythm
            for name, rhythm in rhythms.items()
            if name not in cursors or cursors[name][0] != rhythm or cursors[name][1] > horizon
        }
        gone = list(cursors.keys() - {job.name for job in self._found})
        if fresh or gone:
            await self.env.db.write(store.reset, fresh, gone, instant)
            cursors |= {name: (rhythm, to_ms(instant)) for name, rhythm in fresh.items()}
        for name in await trio.to_thread.run_sync(self._passed, cursors, to_ms(instant)):
            self.jobs.wake(name, Wake())
        self._wake_stages("")
        await self.env.db.write(set_mark, LAST_TICK, instant.isoformat())

    async def _scan(self) -> None:
        config = self.env.config
        if config is not self._config:
            install_bundled_jobs(self.env.home, config)
        known = [job for job in self._found if isinstance(job, BrokenJob)]
        self._config = config
        self._found = await trio.to_thread.run_sync(self._catalog.scan, config)
        for job in self._found:
            if isinstance(job, BrokenJob) and job not in known:
                log.warning("The job %s cannot run: %s", job.name, "; ".join(job.problems))

    def _passed(self, cursors: dict[str, tuple[str, int]], instant: int) -> list[str]:
        known, self._next = self._next, {}
        for job in self._found:
            if isinstance(job, Job) and job.schedule and job.header.enabled:
                entry, cursor = known.get(job.name), cursors[job.name]
                if entry is None or entry[0] != cursor:
                    entry = cursor, to_ms(job.schedule.after(from_ms(cursor[1])))
                self._next[job.name] = entry
        return [name for name, (_, slot) in self._next.items() if slot <= instant]

    def _wake_stages(self, project: str) -> None:
        for job in self._found:
            if isinstance(job, Job) and job.header.stage and project in ("", job.header.project):
                self.jobs.wake(job.name, Wake())


def branch(env: Env, stages: Stages) -> Node:
    jobs: Keyed[Wake | Ended] = Keyed("jobs", lambda name: JobActor(name, env, stages))
    scheduler: Ref[Tick | Ready] = Ref("slots")
    for topic in ("tick", "jobs", "config"):
        env.on(topic, lambda _: scheduler.wake(Tick()))
    env.on("stage", lambda project: scheduler.wake(Ready(project)))
    return Supervisor("scheduler", jobs, Child(scheduler, lambda: Scheduler(env, jobs)))
