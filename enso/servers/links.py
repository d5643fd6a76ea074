"""The running servers. Each has a bridge process, started on first use and ended when idle."""

import itertools
import json
import math
import sys
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from pathlib import Path
from typing import TypeVar

import trio
from attrs import field, frozen

from actors import Node, Task
from enso.core import processes
from enso.core.errors import EnsoError
from enso.core.text import duration, one_line
from enso.servers.model import Json
from enso.servers.secrecy import Secrets

R = TypeVar("R")
START_SECONDS = 90  # A first `npx` or `uvx` downloads the server.
CLOSE_SECONDS = 4
_BRIDGE = (sys.executable, "-I", "-m", "enso.servers.bridge")


class ServerFailed(EnsoError):
    """Its `kind` is `signed_out`, `refused` by a server that lives, or `lost`."""

    def __init__(self, name: str, reason: str, kind: str = "lost") -> None:
        super().__init__(f"The server {name} failed: {reason.rstrip('.')}.")
        self.kind = kind


@frozen
class Start:
    """All that is settled when a bridge starts."""

    name: str
    setup: Json = field(repr=False)
    cwd: Path
    environ: dict[str, str] = field(repr=False)
    idle_seconds: float


class Link:
    """One bridge process. Requests go to it side by side."""

    def __init__(self, start: Start) -> None:
        self.start = start
        self.is_usable = True
        self._users = 0
        self._life = trio.CancelScope()
        self._ids = itertools.count(1)
        self._outgoing, self._to_send = trio.open_memory_channel[Json](math.inf)
        self._waiting: dict[int, trio.MemorySendChannel[Json]] = {}
        self._stderr = processes.Tail(16_384)
        self._last_words: Json = {"error": "it was stopped", "kind": "lost"}
        self._ended = trio.Event()

    async def run(self) -> None:
        start = self.start
        try:
            async with processes.started(_BRIDGE, start.cwd, start.environ) as child:
                try:
                    with self._life:
                        await self._converse(child)
                finally:
                    self.is_usable = False
                    # A server that is asked to leave saves its state, as a browser does cookies.
                    with trio.move_on_after(CLOSE_SECONDS, shield=True):
                        await child.stdin.aclose()
                        await child.process.wait()
        except EnsoError as error:
            self._last_words = {"error": error.message, "kind": "lost"}
        finally:
            self.is_usable = False
            self._ended.set()
            for answers in self._waiting.values():
                answers.close()

    async def _converse(self, child: processes.Running) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._stderr.fill, child.stderr)
            nursery.start_soon(self._send, child.stdin)
            with suppress(EnsoError, ValueError):
                async with aclosing(processes.lines(child.stdout)) as lines:
                    async for line in lines:
                        self._hear(json.loads(line))
            nursery.cancel_scope.cancel()

    async def _send(self, stdin: trio.abc.SendStream) -> None:
        with suppress(trio.BrokenResourceError):
            await stdin.send_all(json.dumps(self.start.setup).encode() + b"\n")
            async for request in self._to_send:
                await stdin.send_all(json.dumps(request).encode() + b"\n")

    def _hear(self, answer: Json) -> None:
        if "id" not in answer:
            self._last_words = answer
        elif answer["id"] in self._waiting:
            self._waiting[answer["id"]].send_nowait(answer)

    async def ask(self, method: str, seconds: float = START_SECONDS, **params: object) -> Json:
        """Send a request, once, and return its result. Raises `ServerFailed`."""
        id = next(self._ids)
        self._waiting[id], answers = trio.open_memory_channel[Json](1)
        self._outgoing.send_nowait({"id": id, "method": method, **params})
        answer: Json = {"error": f"it did not answer within {duration(seconds)}", "kind": "lost"}
        try:
            with trio.move_on_after(seconds):
                answer = self._last_words if self._ended.is_set() else await answers.receive()
        except trio.EndOfChannel:
            answer = self._last_words
        finally:
            del self._waiting[id]
        if "result" in answer:
            result: Json = answer["result"]
            return result
        reason = answer["error"]
        if answer["kind"] != "refused":
            self.is_usable = False
            secrets = Secrets(self.start.setup["secrets"])
            if said := secrets.hidden_in_text(self._stderr.text).strip()[-400:]:
                reason += f". Its last output: {one_line(said, 400)}"
        raise ServerFailed(self.start.name, reason, answer["kind"])

    async def lend(self, work: Callable[["Link"], Awaitable[R]]) -> R:
        """Keep the process for as long as the work takes."""
        self._users += 1
        self._life.deadline = math.inf
        try:
            return await work(self)
        finally:
            self._users -= 1
            self._end_when_idle()

    def retire(self) -> None:
        """End the process once the calls under way are over."""
        self.is_usable = False
        self._end_when_idle()

    def _end_when_idle(self) -> None:
        if not self._users:
            seconds = self.start.idle_seconds if self.is_usable else 0
            self._life.deadline = trio.current_time() + seconds


async def use_once(start: Start, work: Callable[[Link], Awaitable[R]]) -> R:
    """Do the work with a process of its own."""
    link = Link(start)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(link.run)
        try:
            return await link.lend(work)
        except (EnsoError, OSError) as error:  # Raised in here, it would come out inside a group.
            failure = error
        finally:
            link.retire()
    raise failure


class Links:
    """Hosts the bridges of a service. Without one, a bridge lasts for one use."""

    def __init__(self) -> None:
        self._nursery: trio.Nursery | None = None
        self._by_name: dict[str, Link] = {}
        self.unsettled: set[str] = set()  # The writes of which nobody knows the outcome.

    def node(self) -> Node:
        return Task("servers", self._host)

    async def _host(self) -> None:
        try:
            async with trio.open_nursery() as self._nursery:
                await trio.sleep_forever()
        finally:
            self._nursery = None

    def is_running(self, name: str) -> bool:
        return name in self._by_name and self._by_name[name].is_usable

    async def use(self, start: Start, work: Callable[[Link], Awaitable[R]]) -> R:
        if self._nursery is None:
            return await use_once(start, work)
        if not self.is_running(start.name) or self._by_name[start.name].start != start:
            self.retire(start.name)
            self._by_name[start.name] = Link(start)
            self._nursery.start_soon(self._by_name[start.name].run)
        return await self._by_name[start.name].lend(work)

    def retire(self, name: str) -> None:
        if name in self._by_name:
            self._by_name.pop(name).retire()
