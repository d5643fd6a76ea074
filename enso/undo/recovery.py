"""Finishing what a killed process has left of recording and undoing, and keeping history small."""

from functools import partial

import trio

from actors import Node
from enso.core.locks import waiting_for
from enso.engine import Env
from enso.engine.rounds import rounds
from enso.history import store, trimming, watch
from enso.history.trimming import HistoryGrew
from enso.outbox.places import owners_place
from enso.runs import orders

TRIM_AFTER = 64 * 1024 * 1024  # Bytes of new contents.


async def recover(env: Env) -> None:
    if await trio.to_thread.run_sync(watch.abandoned, env):
        async with waiting_for(env.home.runtime / "undo.lock"):
            for each in await trio.to_thread.run_sync(watch.abandoned, env):
                await each.end(env, partial(orders.review, env, owners_place(env)))
    if await env.db.read(store.unfinished_undos):
        from enso.undo import undoing  # It brings every feature that can be undone.

        await undoing.finish_interrupted(env)


def node(env: Env) -> Node:
    grown = 0

    def note(growth: HistoryGrew) -> None:
        nonlocal grown
        grown += growth.size

    async def look() -> None:
        nonlocal grown
        await recover(env)
        if grown > TRIM_AFTER:
            grown = 0
            await trimming.trim(env, None)

    env.wakeups.on(HistoryGrew, note)
    return rounds(env, "history", look)
