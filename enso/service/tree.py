"""The whole supervision tree. Children start from the top and stop from the bottom."""

from functools import partial

from actors import Child, Node, Ref, Supervisor, Task
from enso.beats import actor as beats
from enso.chat.router import Chat
from enso.jobs import scheduler
from enso.jobs.actor import JobActors
from enso.operations import Env
from enso.outbox import actor as outbox
from enso.outbox import buttons, presses
from enso.service.clock import run_clock
from enso.service.control import Control
from enso.tasks.board import Board
from enso.transports.base import Press
from enso.transports.catalog import PLATFORMS
from enso.transports.hub import Transports
from enso.upkeep import actor as upkeep


class _ChatWithLastingButtons(Chat):
    async def press(self, press: Press) -> str:
        words = await super().press(press)
        if words == buttons.INACTIVE:
            return await self._env.db.write(buttons.record_press, press, self._env.config)
        return words


def build(env: Env) -> Supervisor:
    transports = env.provide(Transports(env))
    chat = _ChatWithLastingButtons(env, transports)
    env._parts[Chat] = chat
    children: list[Node] = [
        env.db.node(),
        # Before the outbox, so that a terminal is still attached when the last notices go out.
        Child(Ref("control"), partial(Control, env)),
        outbox.branch(env, transports),
        chat.branch(),
    ]
    if env.mode != "reply":  # It would end too soon for any background work to finish.
        board = env.provide(Board(env))
        jobs = env.provide(JobActors(env, board))
        children.append(board.branch())
        children.append(scheduler.branch(env, jobs))
        children.append(beats.branch(env))
        children.append(upkeep.branch(env))
        children.append(presses.branch(env, transports))
    children.append(Task("clock", partial(run_clock, env)))
    if env.mode == "serve":
        children += (Task(name, partial(transports.receive, name, chat)) for name in PLATFORMS)
    return env.provide(Supervisor("enso", *children))
