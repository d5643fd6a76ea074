"""Tells the owner in chat about a broken config.json and about how an update ended."""

from functools import partial

from actors import Node
from enso.core.files import sha256
from enso.engine import Env
from enso.engine.rounds import rounds
from enso.engine.wakeups import ConfigChanged
from enso.install.detached import send_recovery
from enso.install.model import UpdateEnded
from enso.install.runtime import Runtime
from enso.outbox import notices


async def _report(env: Env) -> None:
    await _report_config(env)
    runtime = Runtime(env.home)
    update = runtime.last_update()
    if runtime.abandoned():
        await send_recovery(env.home)
    elif update and update.report_to and not runtime.unfinished():
        await notices.tell_owner(env, "update", update.id, update.summary, update.report_to)


async def _report_config(env: Env) -> None:
    env.source.current()
    problem = env.source.problem
    if problem:
        text = (
            f"{problem}\n\nI am still using the last valid configuration, but could not start "
            "again like this. Mend the file, then run `enso config check`."
        )
        await notices.tell_owner(env, "config", sha256(str(problem)), text)
    elif await env.db.read(notices.last_told, "config"):
        await env.db.write(notices.settle, "config")


def node(env: Env) -> Node:
    return rounds(env, "upkeep", partial(_report, env), ConfigChanged, UpdateEnded)
