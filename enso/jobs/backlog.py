"""Waking the jobs for which an event or a continuation waits."""

import logging

from attrs import define

from actors import Actor, Child, Context, Node, Ref
from enso.core.errors import EnsoError
from enso.engine import Env
from enso.engine.wakeups import ConfigChanged, Tick
from enso.engine.worker import Wake
from enso.jobs import events, limits
from enso.jobs.actor import JobActors
from enso.jobs.events import WorkWaits
from enso.jobs.files import read_job
from enso.jobs.model import BrokenJob, JobsChanged
from enso.outbox import notices
from enso.outbox.places import fallback_place
from enso.runs import continuations
from enso.runs.continuations import ContinuationsChanged

log = logging.getLogger(__name__)


@define
class Backlog(Actor[Tick]):
    """On each tick, finds what a restart, a spent budget or a disabled job has left waiting."""

    env: Env

    async def receive(self, message: Tick, ctx: Context[Tick]) -> None:
        env = self.env
        try:
            for plan in await env.db.read(continuations.waiting, "job"):
                env.wakeups.send(WorkWaits(plan.name))
                if limits.is_stale(plan):
                    await env.db.write(continuations.remove, plan)
            for name in await env.db.read(events.jobs_with_waiting):
                env.wakeups.send(WorkWaits(name))
                await self._tell_if_broken(name)
        except EnsoError as error:  # A full disk is no reason to stop Enso.
            log.error("The backlog of jobs was not looked at: %s", error)

    async def _tell_if_broken(self, name: str) -> None:
        env = self.env
        job = read_job(env.home, env.config, name)
        if isinstance(job, BrokenJob):
            text = f"Events are waiting for job `{name}`, but it cannot run: {job.problems[0]}"
            place = fallback_place(env)
            await env.db.write(notices.tell_once, f"stuck:{name}", "broken", place, text)


def node(env: Env, jobs: JobActors) -> Node:
    def on_continuations(changed: ContinuationsChanged) -> None:
        if changed.kind == "job":
            jobs.node.wake(changed.name, Wake())

    ref: Ref[Tick] = Ref("backlog")
    for kind in (Tick, JobsChanged, ConfigChanged):
        env.wakeups.on(kind, lambda _: ref.wake(Tick()))
    env.wakeups.on(WorkWaits, lambda waits: jobs.node.wake(waits.job, Wake()))
    env.wakeups.on(ContinuationsChanged, on_continuations)
    return Child(ref, lambda: Backlog(env))
