"""The actor that each job gets. Every run of the job goes through it, manual ones too."""

from functools import partial

from attrs import frozen

from actors import Keyed, Reply
from enso.core.errors import EnsoError
from enso.core.times import now
from enso.engine import Env, worker
from enso.engine.worker import Worker
from enso.jobs import events, limits, running, store
from enso.jobs.files import read_job
from enso.jobs.model import BrokenJob, Due, Job, due
from enso.jobs.stages import Stages
from enso.runs.budget import background_held
from enso.runs.continuations import LOOKAHEAD_SECONDS, Continuation
from enso.runs.lifecycle import admitted
from enso.runs.model import Run, Trigger

# How often waiting work tries a lock again. Its holder may be another process.
LOCK_POLL_SECONDS = 1.0


@frozen
class RunRequest:
    """`env` holds the caller of a manual run, who is told the closed row through `reply`."""

    env: Env
    job: Job
    trigger: Trigger
    slot: Due | None = None
    input: str = ""
    reply: Reply[Run | None] | None = None


@frozen
class WaitingWork:
    """A row that waits for the job: the plan to go on with a run or, without one, an event."""

    plan: Continuation | None = None


Work = RunRequest | WaitingWork
Message = worker.Message[RunRequest]


class JobActor(Worker[Work, RunRequest]):
    """Decides, on each wake, whether its job runs now.

    Events wait as rows. A slot or a manual trigger that meets a run is skipped.
    """

    def __init__(self, name: str, env: Env, stages: Stages) -> None:
        self._name = name
        self._env = env
        self._stages = stages
        self._is_scheduled = env.mode in ("serve", "chat")  # Or it is here for one manual run.

    async def next_work(self) -> Work | None:
        if not self._is_scheduled:
            return None
        plan = await self._env.db.read(limits.holding_back, self._name)
        if plan is not None:
            return await self._go_on_when_due(plan)
        job = self._runnable_job()
        if job is None:
            return None
        slot = await self._slot(job)
        if slot and not slot.fires:
            await running.miss(self._env, job, slot, running.NOT_RUNNING)
            slot = None
        if job.header.stage and not await self._stage_has_work(job):
            if slot:
                await self._env.db.write(store.pass_slot, job.name, slot, running.NOT_RUNNING)
            return None
        if slot:
            return RunRequest(self._env, job, "schedule", slot)
        if job.header.stage:
            return RunRequest(self._env, job, "ready")
        if await self._env.db.read(events.count_waiting, job.name):
            return WaitingWork()
        return None

    async def _go_on_when_due(self, plan: Continuation) -> WaitingWork | None:
        """A run that is to go on has not finished, so slots that come meanwhile are skipped."""
        job = self._runnable_job()
        slot = await self._slot(job) if job else None
        if job and slot:
            await running.miss(self._env, job, slot, running.AT_LIMIT)
        seconds = plan.seconds_left
        if seconds <= 0 and plan.task is None:
            return WaitingWork(plan)
        if seconds <= LOOKAHEAD_SECONDS:
            self.wake_after(seconds)
        return None

    async def woken_while_busy(self, work: Work) -> None:
        job = self._runnable_job()
        slot = await self._slot(job) if job else None
        if job and slot:
            if slot.fires:
                reason = running.STILL_RUNNING
            else:
                reason = running.NOT_RUNNING
            await running.miss(self._env, job, slot, reason)

    async def handle(self, message: RunRequest) -> None:
        assert message.reply is not None
        if self.is_busy:
            message.reply.send(None)
        else:
            self.begin(message)

    async def perform(self, work: Work) -> None:
        if isinstance(work, WaitingWork):
            await self._run_waiting(work.plan)
            return
        try:
            run = await self._run(work)
        except EnsoError as error:
            if work.reply is None:
                raise
            work.reply.fail(error)
        else:
            if work.reply is not None:
                work.reply.send(run)

    async def _run(self, work: RunRequest) -> Run | None:
        with admitted(work.env, "job", self._name) as is_admitted:
            if is_admitted:
                how = (work.trigger, work.slot, work.input)
                return await running.run_job(work.env, work.job, self._stages, *how)
        if work.trigger == "manual":
            raise EnsoError("An update has paused new work.", hint="See it: enso update status")
        return None

    async def _run_waiting(self, plan: Continuation | None) -> None:
        """The slot comes before the run: a row that merely waits is safe to run after a kill."""
        env = self._env
        async with env.slots.hold(chat=False):
            job = self._runnable_job(even_if_disabled=plan is not None and plan.by_hand)
            if job is None or await background_held(env):
                return
            with admitted(env, "job", self._name) as is_admitted:
                if is_admitted and not await running.run_waiting(env, job, self._stages, plan):
                    self.wake_after(LOCK_POLL_SECONDS)

    def _runnable_job(self, *, even_if_disabled: bool = False) -> Job | None:
        env = self._env
        if not self._is_scheduled or not env.admission.is_open:
            return None
        job = read_job(env.home, env.config, self._name)
        if isinstance(job, BrokenJob) or not (job.header.enabled or even_if_disabled):
            return None
        return job

    async def _slot(self, job: Job) -> Due | None:
        state = await self._env.db.read(store.state, job.name)
        if state is None or state.rhythm != job.rhythm:
            return None
        return due(job, state.cursor, now())

    async def _stage_has_work(self, job: Job) -> bool:
        if not await self._stages.ready(job.header.project or "", job.header.stage or ""):
            return False
        return not (job.header.agent and await background_held(self._env))


class JobActors:
    """One actor for each job that has work."""

    def __init__(self, env: Env, stages: Stages) -> None:
        self.node: Keyed[Message] = Keyed("jobs", lambda name: JobActor(name, env, stages))

    async def run_now(self, env: Env, job: Job, input: str) -> Run | None:
        """Run a job as `env`'s caller. None if it is running already. Cancelling stops the wait."""
        return await self.node.ask(job.name, partial(RunRequest, env, job, "manual", None, input))
