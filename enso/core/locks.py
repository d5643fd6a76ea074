"""Advisory file locks. The kernel frees them when their holder dies, so none goes stale."""

import fcntl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import trio


@contextmanager
def locked(path: Path, *, wait: bool = False, shared: bool = False) -> Iterator[bool]:
    """Hold the lock during the block. Yields False, unless `wait`, when someone else has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        try:
            fcntl.flock(file, kind if wait else kind | fcntl.LOCK_NB)
            held = True
        except BlockingIOError:
            held = False
        yield held


@asynccontextmanager
async def waiting_for(path: Path) -> AsyncIterator[None]:
    """Wait for the lock, and hold it during the block. Cancelling the wait leaves it free.

    This polls, because a thread that is blocked in flock cannot be cancelled.
    """
    while True:
        with locked(path) as ours:
            if ours:
                yield
                return
        await trio.sleep(0.05)
