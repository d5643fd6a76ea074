"""What holds for a run from start to end: it is admitted, and its row is closed however it ends."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import trio

from enso.core import lineage, processes
from enso.engine import Env
from enso.home.log import tagged
from enso.runs import store

CLOSING_SECONDS = 5.0


@contextmanager
def admitted(env: Env, kind: str, name: str) -> Iterator[bool]:
    """Count the block as work that an update must wait for. Yields False if it may not start."""
    if not env.admission.is_open:
        yield False
        return
    with env.admission.working(f"{kind} {name}"), tagged(**{kind: name}):
        yield True


@asynccontextmanager
async def closed_if_cut_short(
    close: Callable[[BaseException], Awaitable[object]],
) -> AsyncIterator[None]:
    """If the block is cancelled or raises, give `close` a few seconds to end its row."""
    try:
        yield
    except BaseException as error:
        with trio.move_on_after(CLOSING_SECONDS, shield=True):
            await close(error)
        raise


async def abandoned_runs(env: Env, *, of_beats: bool) -> list[int]:
    """The runs whose owner has died, once nothing that they started can still be working."""
    dead = await env.db.read(store.abandoned, of_beats=of_beats)
    if dead:
        await end_orphans(env)
    return dead


async def end_orphans(env: Env) -> int:
    """End what dead Enso processes left running for this home. Returns how many there were."""
    return await processes.end_all(partial(lineage.orphans, str(env.home.root)))
