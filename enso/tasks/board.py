"""The board's branch of the tree. It finds the tasks that are ready, and wakes their actors.

All that works on a task is imported when there is one, so a home without tasks starts sooner.
"""

import logging
from functools import partial
from typing import TYPE_CHECKING

import trio

from actors import Actor, ActorError, Keyed, Node, Supervisor, running
from enso.core.errors import EnsoError
from enso.engine import Env
from enso.engine.rounds import rounds
from enso.engine.wakeups import ConfigChanged
from enso.engine.worker import Wake
from enso.jobs import limits
from enso.jobs.execution import Order
from enso.jobs.files import Catalog, read_job
from enso.jobs.model import Job, JobsChanged
from enso.jobs.running import run_job
from enso.runs.budget import background_held
from enso.runs.continuations import ContinuationsChanged, PlanDue
from enso.runs.lifecycle import end_orphans
from enso.runs.model import Run
from enso.tasks import store
from enso.tasks.model import StageMayHaveWork, Task, TaskMoved

if TYPE_CHECKING:
    from enso.tasks.actor import Message

log = logging.getLogger(__name__)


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
    def __init__(self, env: Env) -> None:
        self._env = env
        self._catalog = Catalog(env.home)
        self._tasks: Keyed[Message] = Keyed("tasks", self._new_actor, idle_after=5)
        self.is_running = False  # If not, whoever changes a task also runs the hooks that it owes.

    def _new_actor(self, ref: str) -> "Actor[Message]":
        from enso.tasks.actor import TaskActor

        return TaskActor(ref, self._env)

    def branch(self) -> Node:
        env = self._env
        self.is_running = True
        env.wakeups.on(TaskMoved, lambda moved: self._tasks.wake(moved.ref, Wake()))
        news = (StageMayHaveWork, JobsChanged, ConfigChanged, PlanDue, ContinuationsChanged)
        recovery = rounds(env, "recovery", self._recover)
        stages = rounds(env, "stages", self._wake_ready_tasks, *news)
        return Supervisor("board", self._tasks, recovery, stages)

    async def _recover(self) -> None:
        """Find what a crash, or another process, has left undone."""
        await recover(self._env)
        for ref in await self._env.db.read(store.owing_hooks_or_sweep):
            self._tasks.wake(ref, Wake())

    async def _wake_ready_tasks(self) -> None:
        env = self._env
        if not env.config.projects or not env.admission.is_open:
            return
        from enso.tasks.actor import StageRequest

        for job in await trio.to_thread.run_sync(self._catalog.scan, env.config):
            if not isinstance(job, Job) or not job.header.enabled:
                continue
            task = await self._next_ready(job)
            if task is None or await self._is_held(job):
                continue
            # The task may be newer than the scan, and so may an edit of the job.
            current = read_job(env.home, env.config, job.name)
            if isinstance(current, Job) and current.header.enabled:
                await self._tasks.tell(task.ref, StageRequest(env, current))

    async def _is_held(self, job: Job) -> bool:
        if await self._env.db.read(limits.holding_back, job.name):
            return True
        return bool(job.header.agent and await background_held(self._env))

    async def _next_ready(self, job: Job) -> Task | None:
        key = job.header.project or ""
        project = self._env.config.projects.get(key)
        if project is None or job.header.stage is None:
            return None
        slots = project.max_concurrency
        return await self._env.db.read(store.next_ready, key, job.header.stage, slots)

    async def run_by_hand(self, env: Env, job: Job, input: str) -> Run | None:
        """Run a stage job as `env`'s caller. None if it is running already."""
        if self.is_running:
            return await self._run_on_next_task(self._tasks, env, job, input)
        await self._catch_up()
        tasks: Keyed[Message] = Keyed("tasks", self._new_actor)
        async with running(tasks):
            run = await self._run_on_next_task(tasks, env, job, input)
        await self._catch_up()
        return run

    async def _catch_up(self) -> None:
        """Do what the branch would have done by now, for a process that does not run it."""
        from enso.tasks import hooks

        await recover(self._env)
        await hooks.run_all_owed(self._env)

    async def _run_on_next_task(
        self, tasks: "Keyed[Message]", env: Env, job: Job, input: str
    ) -> Run | None:
        from enso.tasks.actor import StageRequest

        task = await self._next_ready(job)
        if task is None:
            return await run_job(env, job, Order("manual", input=input))
        try:
            return await tasks.ask(task.ref, partial(StageRequest, env, job, input))
        except ActorError:
            raise EnsoError("The run was interrupted.", hint="See why: enso runs list") from None
