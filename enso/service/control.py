"""The control socket, through which the CLI, the tools and the terminal reach the service."""

import json
import socket
import sys
from contextlib import aclosing, nullcontext, suppress
from typing import Any, Never

import trio
from attrs import define, evolve

from actors import Actor, Context
from enso.core.client import address
from enso.core.documents import to_json
from enso.core.errors import EnsoError
from enso.core.processes import lines
from enso.home.layout import write_launcher
from enso.operations import Env, answer, find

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


@define
class Control(Actor[Never]):
    """Listens on the socket, and answers each connection in a task of its own.

    Stopping cancels the operations under way. What they have committed stays.
    """

    env: Env

    async def start(self, ctx: Context[Never]) -> None:
        await self._listen(ctx)
        ctx.spawn(self._listen_again_if_deleted, ctx)

    async def _listen_again_if_deleted(self, ctx: Context[Never]) -> None:
        """Keep the service within reach of commands and agents after `rm -rf runtime`."""
        home = self.env.home
        while True:
            await trio.sleep(self.env.clock.look_every)
            with suppress(OSError):
                if not home.socket.exists() and home.exists and not self.env.admission.is_sealed:
                    write_launcher(home)
                    await self._listen(ctx)

    async def _listen(self, ctx: Context[Never]) -> None:
        path = self.env.home.socket
        path.parent.chmod(0o700)
        path.unlink(missing_ok=True)  # The service lock is ours, so any old socket is dead.
        sock = trio.socket.socket(trio.socket.AF_UNIX)
        with address(path) as name:
            await sock.bind(name)
        sock.listen(128)
        # Unlike a plain accept loop, this outlasts a shortage of file descriptors.
        ctx.spawn(trio.serve_listeners, self._serve, [trio.SocketListener(sock)])

    async def receive(self, message: Never, ctx: Context[Never]) -> None:
        """Do nothing. This actor gets connections, not messages."""

    async def stop(self, ctx: Context[Never]) -> None:
        self.env.home.socket.unlink(missing_ok=True)

    async def _serve(self, stream: trio.SocketStream) -> None:
        async with stream:
            with suppress(*_BAD_CONNECTION):
                async with aclosing(lines(stream, MAX_REQUEST)) as received:
                    request = json.loads(await anext(received))
                if isinstance(request, dict):
                    await self._answer(request, stream)

    async def _answer(self, request: dict[str, Any], stream: trio.SocketStream) -> None:
        writing = trio.StrictFIFOLock()
        name = str(request.get("operation"))
        watches = _watches(name)

        async def write(line: str) -> None:
            async with writing:
                await stream.send_all(line.encode() + b"\n")

        async def emit(event: object) -> None:
            # Work goes on when its caller has left; only a watcher needs to know.
            with nullcontext() if watches else suppress(trio.BrokenResourceError):
                await write(to_json({"event": event}, self.env.config.zone))

        env = evolve(self.env, emit=emit)
        pid = _peer_pid(stream)
        if not watches:
            with env.admission.working(f"operation {name}"):
                line = await answer(request, env, pid)
            return await write(line)
        line = ""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_cancel_on_hangup, stream, nursery.cancel_scope)
            line = await answer(request, env, pid)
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
