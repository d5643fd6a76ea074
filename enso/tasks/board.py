"""The board's branch of the tree. It hands each stage job's run to the actor of a ready task.

All that works on a task is imported when there is one, so a home without tasks starts sooner.
"""

import logging
from typing import TYPE_CHECKING

import trio
from attrs import define

from actors import Actor, ActorError, Child, Context, Keyed, Node, Ref, Supervisor
from enso.core.errors import EnsoError
from enso.engine import Env
from enso.engine.wakeups import Tick
from enso.engine.worker import Wake
from enso.jobs.stages import StageRun
from enso.runs.lifecycle import end_orphans
from enso.runs.model import Result
from enso.tasks import store
from enso.tasks.model import CUT_SHORT, Task, TaskMoved

if TYPE_CHECKING:
    from enso.tasks.actor import Message, StageRequest

MAX_TRIES = 10  # At claiming a task that other runs keep getting to first.
log = logging.getLogger(__name__)


@define
class ClaimRecovery(Actor[Tick]):
    """Finds what a crash, or another process, has left undone."""

    env: Env

    async def receive(self, message: Tick, ctx: Context[Tick]) -> None:
        try:
            await recover(self.env)
            for ref in await self.env.db.read(store.owing_hooks_or_sweep):
                self.env.wakeups.send(TaskMoved(ref))
        except EnsoError as error:
            log.error("The board skipped its round: %s", error)


async def recover(env: Env) -> None:
    """Free the tasks of dead processes, once nothing they started can still be writing."""
    abandoned = await env.db.read(store.abandoned)
    if not abandoned:
        return
    from enso.tasks import claims
    from enso.tasks.landing import clean_up_after_kill
    from enso.tasks.ledger import transact
    from enso.tasks.rules import ENSO

    await end_orphans(env)
    for task in abandoned:
        if task.landing and task.worktree:
            try:
                await clean_up_after_kill(env, task.worktree)
            except (EnsoError, OSError) as error:  # Its next landing tries again, or blocks.
                log.error("The landing of %s could not be undone: %s", task.ref, error)
    await transact(env, ENSO, claims.recover)


class Board:
    """The `Stages` that stage jobs run through."""

    def __init__(self, env: Env) -> None:
        self._env = env
        self.tasks: Keyed[Message] = Keyed("tasks", self._new_actor, idle_after=5)

    def _new_actor(self, ref: str) -> "Actor[Message]":
        from enso.tasks.actor import TaskActor

        return TaskActor(ref, self._env)

    def branch(self) -> Node:
        recovery: Ref[Tick] = Ref("recovery")
        self._env.wakeups.on(TaskMoved, lambda moved: self.tasks.wake(moved.ref, Wake()))
        self._env.wakeups.on(Tick, recovery.wake)
        return Supervisor("board", self.tasks, Child(recovery, lambda: ClaimRecovery(self._env)))

    async def catch_up(self) -> None:
        """Do what the branch would have done by now, for a process that does not run it."""
        from enso.tasks import hooks

        await recover(self._env)
        await hooks.run_all_owed(self._env)

    async def ready(self, project: str, stage: str) -> bool:
        return await self._next_ready(project, stage) is not None

    async def work(self, run: StageRun) -> Result:
        from enso.tasks.actor import StageRequest
        from enso.tasks.rules import project_of

        key = run.job.header.project or ""
        stage = project_of(self._env.config, key).stage(run.job.header.stage or "")
        for _ in range(MAX_TRIES):
            task = await self._next_ready(key, stage.name) if stage else None
            if task is None or stage is None:
                break
            request = StageRequest(run, stage)
            await self._hand_over(task.ref, request)
            if request.result is not None:
                return request.result
        return Result("no_work")

    async def _hand_over(self, ref: str, request: "StageRequest") -> None:
        try:
            await self.tasks.tell(ref, request)
            await request.done.wait()
        except ActorError:
            raise EnsoError(CUT_SHORT) from None
        finally:
            # The run's row and locks must outlast whatever works on its behalf.
            request.scope.cancel()
            if request.has_begun:
                with trio.CancelScope(shield=True):
                    await request.done.wait()

    async def _next_ready(self, project: str, stage: str) -> Task | None:
        settings = self._env.config.projects.get(project)
        if settings is None:
            return None
        return await self._env.db.read(store.next_ready, project, stage, settings.max_concurrency)
