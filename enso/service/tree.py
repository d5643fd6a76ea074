"""The whole supervision tree. Children start from the top and stop from the bottom."""

from functools import partial

from actors import Child, Node, Ref, Supervisor, Task
from enso.agenda import refresher as calendars
from enso.beats import actor as beats
from enso.chat import storage_notices
from enso.engine import Env
from enso.engine.rounds import rounds
from enso.jobs import scheduler
from enso.jobs.webhooks import listener as webhooks
from enso.mail import branch as mail
from enso.outbox import actor as outbox
from enso.outbox import presses
from enso.runs import continuations
from enso.service.clock import run_clock
from enso.service.control import Control
from enso.transports.catalog import PLATFORMS
from enso.undo import recovery
from enso.upkeep import news, restored, retention


def build(env: Env) -> Supervisor:
    parts = env.parts
    children: list[Node] = [
        env.db.node(),
        restored.node(env),
        # Before the outbox, so that a terminal is still attached when the last notices go out.
        Child(Ref("control"), partial(Control, env)),
        outbox.branch(env),
        storage_notices.node(env),
        recovery.node(env),
        parts.servers.node(),
        parts.chat.branch(),
    ]
    if env.mode != "reply":  # It would end too soon for any other work to finish.
        children += [
            rounds(env, "backlog", parts.chat.wake_backlog),
            parts.board.branch(),
            scheduler.branch(env),
            webhooks.node(env),
            continuations.watcher(env),
            beats.branch(env),
            calendars.node(env),
            mail.branch(env),
            news.node(env),
            retention.node(env),
            presses.branch(env),
        ]
    children.append(Task("clock", partial(run_clock, env)))
    if env.mode == "serve":
        for name in PLATFORMS:
            children.append(Task(name, partial(parts.transports.receive, name, parts.chat)))
    parts.tree = Supervisor("enso", *children)
    return parts.tree
