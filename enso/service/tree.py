"""The whole supervision tree. Children start from the top and stop from the bottom."""

from functools import partial

from actors import Child, Node, Ref, Supervisor, Task
from enso.beats import actor as beats
from enso.chat import limits, storage_notices
from enso.chat.router import Chat
from enso.engine import Env
from enso.jobs import backlog, scheduler
from enso.jobs.actor import JobActors
from enso.jobs.webhooks import listener as webhooks
from enso.outbox import actor as outbox
from enso.outbox import presses
from enso.service.clock import run_clock
from enso.service.control import Control
from enso.tasks.board import Board
from enso.transports.catalog import PLATFORMS
from enso.transports.hub import Transports
from enso.upkeep import actor as upkeep
from enso.upkeep import retention


def build(env: Env) -> Supervisor:
    transports = env.provide(Transports(env))
    chat = env.provide(Chat(env, transports))
    children: list[Node] = [
        env.db.node(),
        # Before the outbox, so that a terminal is still attached when the last notices go out.
        Child(Ref("control"), partial(Control, env)),
        outbox.branch(env, transports),
        storage_notices.node(env, transports),
        chat.branch(),
    ]
    if env.mode != "reply":  # It would end too soon for any background work to finish.
        board = env.provide(Board(env))
        jobs = env.provide(JobActors(env, board))
        children.append(board.branch())
        children.append(scheduler.branch(env, jobs))
        children.append(backlog.node(env, jobs))
        children.append(webhooks.node(env))
        children.append(limits.watcher(env))
        children.append(beats.branch(env))
        children.append(upkeep.branch(env))
        children.append(retention.node(env))
        children.append(presses.branch(env, transports))
    children.append(Task("clock", partial(run_clock, env)))
    if env.mode == "serve":
        children += (Task(name, partial(transports.receive, name, chat)) for name in PLATFORMS)
    return env.provide(Supervisor("enso", *children))
