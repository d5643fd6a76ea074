"""Advisory file locks. The kernel frees them when their holder dies, so none goes stale."""

import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import trio


@contextmanager
def locked(path: Path, *, wait: bool = False, shared: bool = False) -> Iterator[bool]:
    """Hold the lock during the block. Yields False, unless `wait`, when someone else has it.

    The path is a file, which is made if need be, or a directory that exists.
    """
    descriptor = _open(path, shared)
    try:
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        try:
            fcntl.flock(descriptor, kind if wait else kind | fcntl.LOCK_NB)
            held = True
        except BlockingIOError:
            held = False
        yield held
    finally:
        os.close(descriptor)


def _open(path: Path, shared: bool) -> int:
    if path.is_dir():
        return os.open(path, os.O_RDONLY)
    path.parent.mkdir(parents=True, exist_ok=True)
    # A shared lock needs no more than reading, so it can be had on a read-only disk too.
    access = os.O_RDONLY if shared else os.O_WRONLY
    return os.open(path, access | os.O_CREAT, 0o666)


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
