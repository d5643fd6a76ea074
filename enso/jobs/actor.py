"""The actor that each job gets, which runs it for its slots, its events and its plans."""

from typing import Never

from enso.core.times import now
from enso.engine import Env
from enso.engine.worker import Worker
from enso.jobs import events, limits, running, store
from enso.jobs.execution import Order
from enso.jobs.files import read_job
from enso.jobs.model import BrokenJob, Due, Job, due
from enso.runs import continuations
from enso.runs.budget import background_held
from enso.runs.continuations import Continuation
from enso.runs.store import open_ids

# How often waiting work tries a lock again. Its holder may be another process.
LOCK_POLL_SECONDS = 1.0


class JobActor(Worker[Order, Never]):
    """Decides, on each wake, whether its job runs now. A stage job is left to the board.

    Events wait as rows. A slot that meets a run is skipped.
    """

    def __init__(self, name: str, env: Env) -> None:
        self._name = name
        self._env = env

    async def next_work(self) -> Order | None:
        plan = await self._env.db.read(limits.holding_back, self._name)
        job = self._runnable_job(plan)
        if job is None:
            return None
        slot = await self._slot(job)
        if plan is not None:  # A run that is to go on has not finished.
            if slot:
                await running.miss(self._env, job, slot, running.AT_LIMIT)
            return Order("continuation", continuation=plan) if plan.seconds_left <= 0 else None
        if slot and slot.fires:
            return Order("schedule", slot)
        if slot:
            await running.miss(self._env, job, slot, running.NOT_RUNNING)
        seconds = await self._env.db.read(events.seconds_until_next, job.name)
        if seconds == 0:
            return Order("event")
        if seconds:
            self.wake_after(seconds)
        return None

    async def woken_while_busy(self, work: Order) -> None:
        job = self._runnable_job()
        slot = await self._slot(job) if job else None
        if slot == work.slot and not await self._env.db.read(open_ids, self._name):
            return  # It is the slot of the run that is about to open.
        if job and slot:
            reason = running.STILL_RUNNING if slot.fires else running.NOT_RUNNING
            await running.miss(self._env, job, slot, reason)

    async def perform(self, work: Order) -> None:
        if work.has_waited:
            # The slot comes before the run: a row that merely waits is safe to run after a kill.
            async with self._env.slots.hold(chat=False):
                await self._run_what_waited(work)
            return
        job = self._runnable_job()
        if job is not None:
            await running.run_job(self._env, job, work)

    async def _run_what_waited(self, order: Order) -> None:
        plan = order.continuation
        job = self._runnable_job(plan)
        if job is None or await background_held(self._env):
            return
        if plan and plan.workspace != job.header.workspace:
            verdict = "Cancelled, since the job has moved to another workspace."
            await self._env.db.write(continuations.remove, plan, verdict)
        elif await running.run_job(self._env, job, order) is None:
            self.wake_after(LOCK_POLL_SECONDS)

    def _runnable_job(self, plan: Continuation | None = None) -> Job | None:
        """The job as it is now. A disabled one runs only to go on with a run made by hand."""
        env = self._env
        if not env.admission.is_open:
            return None
        job = read_job(env.home, env.config, self._name)
        if isinstance(job, BrokenJob) or job.header.stage:
            return None
        if job.header.enabled or (plan and plan.by_hand):
            return job
        return None

    async def _slot(self, job: Job) -> Due | None:
        state = await self._env.db.read(store.state, job.name)
        if state is None or not job.rhythm or state.rhythm != job.rhythm:
            return None
        return due(job, state.cursor, now())
