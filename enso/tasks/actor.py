"""The actor that each task gets. It owns the task's claim, its attempt and its hooks."""

import logging

import trio
from attrs import Factory, define, evolve

from enso.config.projects import Stage
from enso.engine import Env, worker
from enso.engine.worker import Worker
from enso.home.log import tagged
from enso.jobs.stages import StageRun
from enso.runs.lifecycle import admitted
from enso.runs.model import Result
from enso.tasks import claims, hooks, store
from enso.tasks.attempt import Attempt
from enso.tasks.held_claim import HeldClaim
from enso.tasks.ledger import transact
from enso.tasks.model import CUT_SHORT, Block
from enso.tasks.rules import Who, project_of

log = logging.getLogger(__name__)


@define(eq=False)
class StageRequest:
    """A job's run asks for the task. `result` stays None if the task was not to be had."""

    run: StageRun
    stage: Stage
    result: Result | None = None
    has_begun: bool = False
    scope: trio.CancelScope = Factory(trio.CancelScope)  # The run cancels it if it is cancelled.
    done: trio.Event = Factory(trio.Event)


class RunOwedHooks:
    """The other kind of work: lifecycle hooks, and sweeping a closed task's worktree."""


Work = StageRequest | RunOwedHooks
Message = worker.Message[StageRequest]


class TaskActor(Worker[Work, StageRequest]):
    def __init__(self, ref: str, env: Env) -> None:
        self._ref = ref
        self._env = env
        self._requests: list[StageRequest] = []
        self._attempt = trio.CancelScope()

    async def handle(self, message: StageRequest) -> None:
        self._requests.append(message)
        self.context.resources.callback(message.done.set)  # Whatever becomes of this actor.
        self.context.ref.wake(worker.Wake())

    async def next_work(self) -> Work | None:
        if self._requests:
            return self._requests.pop(0)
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
        work.has_begun = True
        try:
            with work.scope, tagged(job=work.run.job.name):
                await self._work_on_stage(work)
        finally:
            work.done.set()

    async def _work_on_stage(self, request: StageRequest) -> None:
        """Cancelling gives the claim up, once all that the attempt started has ended."""
        run = request.run
        env = self._env
        who = Who(f"job:{run.job.name}", "enso", run.id)
        self._attempt = trio.CancelScope()
        with trio.CancelScope(shield=True):  # Or a stop could leave a claim that nobody knows of.
            claimant = evolve(who, kind="background")
            task = await transact(env, claimant, claims.take, self._ref, request.stage.name)
        if task is None:
            return
        request.result = Result("error", error=CUT_SHORT)
        project = project_of(env.config, task.project)
        held = HeldClaim(env, who, task, project, request.stage, run.variables)
        async with held.releasing():
            await run.note_task(task.ref)
            request.result = await self._attempt_stage(held, run)
        await hooks.run_owed(env, task.ref)

    async def _attempt_stage(self, held: HeldClaim, run: StageRun) -> Result:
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
