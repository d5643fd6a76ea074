"""Answering calls on a Unix socket: the service's own, or the door of one sandbox."""

import json
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import trio
from attrs import evolve

from enso.core.client import address
from enso.core.documents import to_json
from enso.core.errors import EnsoError
from enso.core.processes import lines
from enso.engine import Env
from enso.engine.callers import CallingAgent
from enso.operations.registry import answer, find

MAX_REQUEST = 16 * 1024 * 1024  # Room for a 1 MiB text however JSON escapes it.
_SOL_LOCAL = 0
_LOCAL_PEERPID = 2
_BAD_CONNECTION = (
    trio.BrokenResourceError,
    EnsoError,
    ValueError,
    RecursionError,
    StopAsyncIteration,
)


async def listener_at(path: Path) -> trio.SocketListener:
    sock = trio.socket.socket(trio.socket.AF_UNIX)
    with address(path) as name:
        await sock.bind(name)
    sock.listen(128)
    return trio.SocketListener(sock)


async def serve(
    env: Env, listener: trio.SocketListener, caller: CallingAgent | None = None
) -> None:
    """Answer each connection in a task of its own. Without `caller`, its process says who calls.

    Cancelling cancels the operations under way. What they have committed stays.
    """
    # Unlike a plain accept loop, this outlasts a shortage of file descriptors.
    await trio.serve_listeners(partial(_serve, env, caller), [listener])


@asynccontextmanager
async def serving(env: Env, path: Path, caller: CallingAgent) -> AsyncIterator[None]:
    """During the block, take each call at `path` for one by `caller`, whoever makes it."""
    listener = await listener_at(path)
    failure = None
    async with listener, trio.open_nursery() as nursery:
        nursery.start_soon(serve, env, listener, caller)
        try:
            yield
        except EnsoError as error:  # Raised in here, it would come out inside a group.
            failure = error
        finally:
            nursery.cancel_scope.cancel()
    if failure is not None:
        raise failure


async def _serve(env: Env, caller: CallingAgent | None, stream: trio.SocketStream) -> None:
    async with stream:
        with suppress(*_BAD_CONNECTION):
            async with aclosing(lines(stream, MAX_REQUEST)) as received:
                request = json.loads(await anext(received))
            if isinstance(request, dict):
                await _answer(env, caller or _peer_pid(stream), request, stream)


async def _answer(
    env: Env, peer: CallingAgent | int, request: dict[str, Any], stream: trio.SocketStream
) -> None:
    writing = trio.StrictFIFOLock()
    name = str(request.get("operation"))
    watches = _watches(name)

    async def write(line: str) -> None:
        async with writing:
            await stream.send_all(line.encode() + b"\n")

    async def emit(event: object) -> None:
        # Work goes on when its caller has left; only a watcher needs to know.
        with nullcontext() if watches else suppress(trio.BrokenResourceError):
            await write(to_json({"event": event}, env.config.zone))

    env = evolve(env, emit=emit)
    if not watches:
        with env.admission.working(f"operation {name}"):
            line = await answer(request, env, peer)
        return await write(line)
    line = ""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_cancel_on_hangup, stream, nursery.cancel_scope)
        line = await answer(request, env, peer)
        nursery.cancel_scope.cancel()
    if line:
        return await write(line)
    return None


def _peer_pid(stream: trio.SocketStream) -> int:
    """The process at the other end, as the kernel knows it. It is -1 if the kernel will not say."""
    if sys.platform == "darwin":
        level = _SOL_LOCAL
        option = _LOCAL_PEERPID
        size = 4
    else:
        level = socket.SOL_SOCKET
        option = socket.SO_PEERCRED
        size = 12
    try:
        return int.from_bytes(stream.getsockopt(level, option, size)[:4], sys.byteorder) or -1
    except OSError:
        return -1


def _watches(name: str) -> bool:
    try:
        return find(name).watches
    except Exception:  # `answer` meets the same failure, and reports it.
        return False


async def _cancel_on_hangup(stream: trio.SocketStream, scope: trio.CancelScope) -> None:
    with suppress(trio.BrokenResourceError):
        await stream.receive_some(1)
    scope.cancel()
