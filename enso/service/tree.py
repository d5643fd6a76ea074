"""The whole supervision tree. Children start from the top and stop from the bottom."""

from functools import partial

from actors import Child, Node, Ref, Supervisor, Task
from enso.beats import actor as beats
from enso.chat.router import Chat
from enso.jobs import actor as jobs
from enso.operations import Env
from enso.outbox import actor as outbox
from enso.service.clock import run_clock
from enso.service.control import Control
from enso.tasks.actor import Board
from enso.transports.hub import REMOTE, Transports
from enso.upkeep import actor as upkeep


def build(env: Env) -> Supervisor:
    transports = env.provide(Transports(env))
    chat = env.provide(Chat(env, transports))
    children: list[Node] = [
        env.db.node(),
        # Before the outbox, so that a terminal is still attached when the last notices go out.
        Child(Ref("control"), partial(Control, env)),
        outbox.branch(env, transports),
        chat.branch(),
    ]
    if env.mode != "reply":  # It would end too soon for any background work to finish.
        board = env.provide(Board(env))
        children += (board.branch(), jobs.branch(env, board), beats.branch(env), upkeep.branch(env))
    children.append(Task("clock", partial(run_clock, env)))
    if env.mode == "serve":
        children += (Task(name, partial(transports.receive, name, chat)) for name in REMOTE)
    return env.provide(Supervisor("enso", *children))
