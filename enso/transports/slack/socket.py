"""Socket Mode: keeping a socket open, and opening the next before Slack closes the last."""

import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import cast

import trio
from attrs import Factory, define
from trio_websocket import ConnectionClosed, WebSocketConnection

from enso.core.errors import EnsoError
from enso.transports.base import BadToken, TryLater
from enso.transports.pace import Backoff
from enso.transports.remote import Remote
from enso.transports.slack.api import Api, Json
from enso.transports.websocket import open_websocket

Ack = Callable[[], Awaitable[None]]

OPEN_SECONDS = 15.0
PING_EVERY = 20.0
PONG_SECONDS = 10.0
LINGER_SECONDS = 30.0  # How long a replaced socket is still read.
STEADY_SECONDS = 5.0  # A socket that lasted this long was no failure.
BAD_TOKEN_SECONDS = 300.0
MAX_ENVELOPE = 8 * 1024 * 1024
log = logging.getLogger(__name__)


@define
class SocketConnection:
    """The state of one socket."""

    replace: trio.Event = Factory(trio.Event)  # Set when the next socket should be opened.
    scope: trio.CancelScope = Factory(trio.CancelScope)  # Cancelling it closes this socket.
    ready: bool = False  # Slack has said hello.
    failure: EnsoError | None = None


@define
class Sockets:
    """Keeps a socket to Slack open, and hands each envelope to `on_envelope`."""

    transport: Remote
    api: Api
    on_envelope: Callable[[Json, Ack], None]
    on_gap: Callable[[], None]  # Called at the first hello after any time with no socket.
    _open: int = 0

    async def run(self) -> None:
        """Open one socket after another until cancelled, which closes those that are open."""
        backoff = Backoff()
        async with trio.open_nursery() as nursery:
            while True:
                link = SocketConnection()
                began = trio.current_time()
                nursery.start_soon(self._hold, link)
                await link.replace.wait()
                if link.ready and trio.current_time() - began > STEADY_SECONDS:
                    backoff.reset()
                elif isinstance(link.failure, BadToken):
                    await trio.sleep(BAD_TOKEN_SECONDS)
                elif link.failure:
                    await trio.sleep(backoff.after(link.failure))
                else:  # A socket that Slack is retiring has only seconds left.
                    await trio.sleep(backoff.after(TryLater("It closed at once.")) / 8)

    async def _hold(self, link: SocketConnection) -> None:
        """Run one socket from its opening to its end, and record why it ended."""
        try:
            async with trio.open_nursery() as nursery:
                await self._listen(link, nursery)
                nursery.cancel_scope.cancel()
        except* EnsoError as errors:
            link.failure = cast(EnsoError, errors.exceptions[0])
        except* (ConnectionClosed, OSError, ValueError) as errors:
            # Only the kind is given, as the text of some would quote the URL and its ticket.
            kind = type(errors.exceptions[0]).__name__
            link.failure = TryLater(f"Slack's socket failed ({kind}).")
        if link.ready:
            self._open -= 1
        if not self._open:
            self.transport.lost(link.failure or TryLater("Slack's socket went silent."))
        link.replace.set()

    async def _listen(self, link: SocketConnection, nursery: trio.Nursery) -> None:
        url = (await self.api.call("apps.connections.open"))["url"]
        link.scope.relative_deadline = OPEN_SECONDS
        with link.scope:
            async with open_websocket(nursery, self.api.http, url, MAX_ENVELOPE) as socket:
                nursery.start_soon(self._ping, socket, link)
                while True:
                    self._read(await socket.get_message(), socket, link)

    def _read(
        self, frame: str | bytes, socket: WebSocketConnection, link: SocketConnection
    ) -> None:
        try:
            envelope = json.loads(frame)
        except (ValueError, RecursionError):
            envelope = None
        match envelope:
            case {"type": "hello"} if not link.ready:
                if not self._open:
                    self.on_gap()
                self._open += 1
                link.ready = True
                link.scope.deadline = float("inf")
            case {"type": "disconnect"}:
                log.info("Slack is replacing its socket (%s)", envelope.get("reason"))
                link.scope.deadline = trio.current_time() + LINGER_SECONDS
                link.replace.set()
            case {"envelope_id": id}:
                self.on_envelope(envelope, partial(_acknowledge, socket, id))
        self.transport.heard("connected")

    async def _ping(self, socket: WebSocketConnection, link: SocketConnection) -> None:
        """A dead link is silent, and so is an idle one; only a ping tells them apart."""
        with suppress(ConnectionClosed):
            while True:
                await trio.sleep(PING_EVERY)
                with trio.move_on_after(PONG_SECONDS) as waiting:
                    await socket.ping()
                if waiting.cancelled_caught:
                    link.scope.cancel()
                    return
                self.transport.heard("connected")


async def _acknowledge(socket: WebSocketConnection, id: str) -> None:
    # An envelope that goes unacknowledged comes again, and the inbox knows it.
    with trio.move_on_after(1, shield=True), suppress(ConnectionClosed):
        await socket.send_message(json.dumps({"envelope_id": id}))
