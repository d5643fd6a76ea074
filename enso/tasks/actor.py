"""The board: it hands claims to stage jobs, and gives each claimed task an actor."""

import logging
from functools import partial
from typing import assert_never

import trio
from attrs import Factory, define, evolve, frozen

from actors import Actor, ActorError, Child, Context, Keyed, Node, Ref, Reply, Supervisor
from enso.core import lineage, processes
from enso.core.errors import EnsoError
from enso.home.log import tagged
from enso.jobs.model import Result
from enso.jobs.stages import StageRun
from enso.operations import Env
from enso.tasks import claims, store, tending
from enso.tasks.attempt import Attempt
from enso.tasks.hold import Hold
from enso.tasks.ledger import transact
from enso.tasks.model import Block
from enso.tasks.rules import ENSO, Who, project_of

log = logging.getLogger(__name__)


@define(eq=False)
class Work:
    """An attempt, with the means to stop it from outside and to wait until it has stopped."""

    attempt: Attempt
    scope: trio.CancelScope = Factory(trio.CancelScope)
    _busy: trio.Lock = Factory(trio.Lock)

    async def perform(self) -> Result:
        async with self._busy:
            with self.scope, tagged(job=self.attempt.run.job.name):
                return await self.attempt.perform()
        return Result("error", error=str(claims.Revoked(self.attempt.hold.task.ref)))

    async def stop(self) -> None:
        self.scope.cancel()
        with trio.CancelScope(shield=True):
            async with self._busy:
                pass


@frozen
class Perform:
    work: Work
    reply: Reply[Result]


@frozen
class Moved: ...


Message = Perform | Moved


@define
class Keeper(Actor[Message]):
    """Runs one task's attempts and hooks, and stops an attempt when a person takes the task."""

    ref: str
    env: Env
    _work: Work | None = None

    async def receive(self, message: Message, ctx: Context[Message]) -> None:
        match message:
            case Perform(work, reply):
                self._work = work
                ctx.spawn(self._perform, work, reply)
            case Moved():
                claim = (await self.env.db.read(store.find, self.ref)).claim
                if claim is None:
                    ctx.spawn(self._tend)
                elif claim.revoked and self._work and self._work.attempt.run.id == claim.run_id:
                    self._work.scope.cancel()
            case _:
                assert_never(message)

    async def _perform(self, work: Work, reply: Reply[Result]) -> None:
        reply.send(await work.perform())

    async def _tend(self) -> None:
        if self.env.admission.is_open:
            with self.env.admission.working(f"task {self.ref}"):
                await tending.tend(self.env, self.ref)


@frozen
class Tick: ...


@define
class Rounds(Actor[Tick]):
    """Finds what a crash, or another process, has left undone."""

    env: Env

    async def receive(self, message: Tick, ctx: Context[Tick]) -> None:
        try:
            await recover(self.env)
            for ref in await self.env.db.read(store.untended):
                self.env.changed("task", ref)
        except EnsoError as error:
            log.error("The board skipped its round: %s", error)


async def recover(env: Env) -> None:
    """Free the tasks of dead processes, once nothing they started can still be writing."""
    tasks = await env.db.read(store.claimed)
    if not all(lineage.is_alive(task.claim.owner) for task in tasks if task.claim):
        await processes.end_all(partial(lineage.orphans, str(env.home.root)))
        await transact(env, ENSO, claims.recover)


class Board:
    """The board's branch of the tree, and the `Stages` that stage jobs run through.

    A board whose branch was never asked for, as with the service down, works in its caller's task.
    """

    def __init__(self, env: Env) -> None:
        self._env = env
        self._keepers: Keyed[Message] | None = None

    def branch(self) -> Node:
        env = self._env
        keepers = self._keepers = Keyed("tasks", lambda ref: Keeper(ref, env), idle_after=5)
        rounds: Ref[Tick] = Ref("rounds")
        env.on("task", lambda ref: keepers.wake(ref, Moved()))
        env.on("tick", lambda _: rounds.wake(Tick()))
        return Supervisor("board", keepers, Child(rounds, lambda: Rounds(env)))

    async def ready(self, project: str, stage: str) -> bool:
        if (settings := self._env.config.projects.get(project)) is None:
            return False
        await self._catch_up()
        slots = settings.max_concurrency
        return await self._env.db.read(store.next_ready, project, stage, slots) is not None

    async def work(self, run: StageRun) -> Result:
        env, key = self._env, run.job.header.project or ""
        project = project_of(env.config, key)
        if (stage := project.stage(run.job.header.stage or "")) is None:
            return Result("no_work")
        await self._catch_up()
        who = Who(f"job:{run.job.name}", "enso", run.id)
        with trio.CancelScope(shield=True):  # Or a stop could leave a claim that nobody knows of.
            task = await transact(env, evolve(who, kind="background"), claims.take, key, stage.name)
        if task is None:
            return Result("no_work")
        hold = Hold(env, who, task, project, stage, run.variables)
        async with hold.releasing():
            result = await self._see_through(Attempt(hold, run))
        await tending.tend(env, task.ref)
        await self._catch_up()
        return result

    async def _see_through(self, attempt: Attempt) -> Result:
        hold, work = attempt.hold, Work(attempt)
        try:
            await attempt.run.note_task(hold.task.ref)
            if self._keepers is None:
                return await work.perform()
            return await self._keepers.ask(hold.task.ref, partial(Perform, work))
        except ActorError:
            if self._keepers is None or self._keepers.state != "running":
                return Result("error", error="Enso stopped in the middle of the run.")
            # Left ready, the task would meet the same bug again at once.
            reason = "Enso hit a bug while working on it. The details are in: enso logs"
            await hold.step(claims.halt, Block(hold.stage.name, reason))
            return Result("error", error=f"{hold.task.ref} is blocked. {reason}")
        finally:
            await work.stop()

    async def _catch_up(self) -> None:
        if self._keepers is None:
            await recover(self._env)
            await tending.tend_all(self._env)
