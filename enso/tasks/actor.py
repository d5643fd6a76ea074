"""The actor that each task gets. It opens the task's runs, and owns its claim and its hooks."""

import logging

import trio
from attrs import evolve, frozen

from actors import Reply
from enso.core.errors import EnsoError
from enso.engine import Env, worker
from enso.engine.worker import Worker
from enso.jobs.execution import Execution, Order
from enso.jobs.model import Job
from enso.jobs.running import run_job
from enso.runs.lifecycle import admitted
from enso.runs.model import Result, Run, Trigger
from enso.tasks import claims, hooks, store
from enso.tasks.attempt import Attempt
from enso.tasks.held_claim import HeldClaim
from enso.tasks.ledger import transact
from enso.tasks.model import Block, StageMayHaveWork
from enso.tasks.rules import Who, project_of

log = logging.getLogger(__name__)


@frozen
class StageRequest:
    """Work on the task in a run of this job. A run by hand has a `reply`, and `env` its caller."""

    env: Env
    job: Job
    input: str = ""
    reply: Reply[Run | None] | None = None


class RunOwedHooks:
    """The other kind of work: lifecycle hooks, and sweeping a closed task's worktree."""


Work = StageRequest | RunOwedHooks
Message = worker.Message[StageRequest]


class TaskActor(Worker[Work, StageRequest]):
    def __init__(self, ref: str, env: Env) -> None:
        self._ref = ref
        self._env = env
        self._requests: list[StageRequest] = []  # The first is in hand, or about to be.
        self._attempt = trio.CancelScope()
        self._has_reached_stage = False

    async def handle(self, message: StageRequest) -> None:
        is_in_hand = any(each.job.name == message.job.name for each in self._requests)
        if not is_in_hand:
            self._requests.append(message)
            self.context.ref.wake(worker.Wake())
        elif message.reply is not None:
            message.reply.send(None)

    async def next_work(self) -> Work | None:
        if self._requests:
            return self._requests[0]
        if not self._env.admission.is_open:
            return None
        is_owing = self._ref in await self._env.db.read(store.owing_hooks_or_sweep)
        is_free = is_owing and not (await self._env.db.read(store.find, self._ref)).claim
        if is_free:
            return RunOwedHooks()
        return None

    async def woken_while_busy(self, work: Work) -> None:
        claim = (await self._env.db.read(store.find, self._ref)).claim
        if claim and claim.revoked:  # A person has taken the task away.
            self._attempt.cancel()

    async def perform(self, work: Work) -> None:
        if isinstance(work, RunOwedHooks):
            with admitted(self._env, "task", self._ref) as is_admitted:
                if is_admitted:
                    await hooks.run_owed(self._env, self._ref)
            return
        self._has_reached_stage = False
        try:
            await self._run(work)
        finally:
            self._requests.remove(work)
            if self._requests:
                self.context.ref.wake(worker.Wake())
            # Only now is the job free. Asking again after a prerun's no would make it spin.
            if self._has_reached_stage:
                self._env.wakeups.send(StageMayHaveWork())

    async def _run(self, request: StageRequest) -> None:
        trigger: Trigger = "manual" if request.reply else "ready"
        order = Order(trigger, input=request.input, stage=self._work_on_stage)
        try:
            run = await run_job(request.env, request.job, order)
        except EnsoError as error:
            if request.reply is None:
                raise
            request.reply.fail(error)
        else:
            if request.reply is not None:
                request.reply.send(run)

    async def _work_on_stage(self, run: Execution) -> Result:
        """Cancelling gives the claim up, once all that the attempt started has ended."""
        env = self._env
        header = run.job.header
        project = project_of(env.config, header.project or "")
        stage = project.stage(header.stage or "")
        if stage is None:
            return Result("no_work")
        who = Who(f"job:{run.job.name}", "enso", run.id)
        self._has_reached_stage = True
        self._attempt = trio.CancelScope()
        with trio.CancelScope(shield=True):  # Or a stop could leave a claim that nobody knows of.
            claimant = evolve(who, kind="background")
            task = await transact(env, claimant, claims.take, self._ref, stage.name)
        if task is None:
            return Result("no_work")
        held = HeldClaim(env, who, task, project, stage, run.variables)
        async with held.releasing():
            await run.note_task(task.ref)
            result = await self._attempt_stage(held, run)
        await hooks.run_owed(env, task.ref)
        return result

    async def _attempt_stage(self, held: HeldClaim, run: Execution) -> Result:
        try:
            with self._attempt:
                return await Attempt(held, run).perform()
            return Result("error", error=str(claims.Revoked(self._ref)))
        except Exception:
            # Left ready, the task would meet the same bug again at once.
            log.exception("The attempt at %s hit a bug", self._ref)
            reason = "Enso hit a bug while working on it. The details are in: enso logs"
            await held.step(claims.halt, Block(held.stage.name, reason))
            return Result("error", error=f"{self._ref} is blocked. {reason}")
