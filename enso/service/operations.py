"""The service's report on itself, for `enso status`."""

import os
from datetime import datetime

from attrs import Factory, evolve, frozen

from actors import Snapshot
from enso.chat import store as chat
from enso.core.errors import EnsoError
from enso.home.version import version
from enso.install.managers import manager_for
from enso.install.units import SERVICE, own_unit, status_of
from enso.jobs.overview import last_tick
from enso.operations import ROUTINE, Env, Nothing, operation
from enso.outbox import store as outbox
from enso.transports.base import Health
from enso.transports.catalog import PLATFORMS


@frozen
class ServiceStatus:
    running: bool
    version: str
    pid: int | None = None
    mode: str | None = None
    problems: list[str] = Factory(list)
    transports: dict[str, Health] = Factory(dict)
    turns: dict[str, int] = Factory(dict)  # Running or queued, by conversation.
    outbox: dict[str, int] = Factory(dict)
    tree: Snapshot | None = None
    last_tick: datetime | None = None


@operation("service.status", effect=ROUTINE, watches=True)
async def status(request: Nothing, env: Env) -> ServiceStatus:
    turns, waiting = await env.db.read(lambda db: (chat.backlog(db), outbox.undelivered(db)))
    tick = await env.db.read(last_tick)
    tree = env.parts.tree
    if tree is None:
        stopped = ServiceStatus(False, version(), turns=turns, outbox=waiting, last_tick=tick)
        return evolve(stopped, problems=await _unit_problems(env))
    health = env.parts.transports.health()
    paused = None if env.admission.is_open else "An update has paused new work."
    problems = [str(p) for p in (env.source.problem, env.db.trouble, paused) if p]
    return ServiceStatus(
        True,
        version(),
        os.getpid(),
        env.mode,
        problems,
        health,
        turns,
        waiting,
        _with_receivers(tree.snapshot(), health),
        tick,
    )


async def _unit_problems(env: Env) -> list[str]:
    try:
        if not own_unit(manager_for(SERVICE), env.home):
            return []
        problem = (await status_of(SERVICE, env.home)).problem
    except EnsoError as error:
        problem = str(error)
    return [problem] if problem else []


def _with_receivers(tree: Snapshot, health: dict[str, Health]) -> Snapshot:
    """Mark the receivers that are idle, since their tasks run even with no token or network."""

    def described(node: Snapshot) -> Snapshot:
        if node.name not in PLATFORMS or node.state != "running":
            return node
        if node.name not in health:
            return evolve(node, state="not configured")
        if health[node.name].receiving:
            return node
        return evolve(node, state="not receiving")

    return evolve(tree, children=tuple(map(described, tree.children)))


@operation("service.read_log", effect=ROUTINE, needs_db=False, watches=True)
async def read_log(request: Nothing, env: Env) -> None:
    """Return if the caller may read the log, which a guest's agent may not."""
