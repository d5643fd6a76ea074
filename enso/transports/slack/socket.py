"""Socket Mode: keeping a socket open, and opening the next before Slack closes the last."""

import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import trio
from attrs import define
from trio_websocket import (
    ConnectionClosed,
    HandshakeError,
    WebSocketConnection,
    connect_websocket_url,
)

from enso.core.errors import EnsoError
from enso.transports.base import TryLater
from enso.transports.http import tls
from enso.transports.pace import Backoff
from enso.transports.remote import Remote
from enso.transports.slack.api import Api, BadToken, Json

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
class Link:
    """One socket."""

    replace: trio.Event
    scope: trio.CancelScope
    ready: bool = False
    failure: EnsoError | None = None


@define
class Sockets:
    transport: Remote
    api: Api
    on_envelope: Callable[[Json, Ack], None]
    on_gap: Callable[[], None]  # Called at the first hello after any time with no socket.
    _open: int = 0

    async def run(self) -> None:
        backoff = Backoff()
        async with trio.open_nursery() as nursery:
            while True:
                link, began = Link(trio.Event(), trio.CancelScope()), trio.current_time()
                nursery.start_soon(self._hold, link)
                await link.replace.wait()
                if link.ready and trio.current_time() - began > STEADY_SECONDS:
                    backoff.reset()
                elif isinstance(link.failure, BadToken):
                    await trio.sleep(BAD_TOKEN_SECONDS)
                else:
                    pause = backoff.after(link.failure or TryLater("It closed at once."))
                    # A socket that Slack is retiring has only seconds left.
                    await trio.sleep(pause if link.failure else pause / 8)

    async def _hold(self, link: Link) -> None:
        link.failure = None
        async with trio.open_nursery() as nursery:
            try:
                await self._converse(link, nursery)
            except EnsoError as error:
                link.failure = error
            except (
                HandshakeError,
                ConnectionClosed,
                OSError,
                ValueError,
                trio.BrokenResourceError,
            ) as error:
                # Only the kind: the text of some would quote the URL and its ticket.
                link.failure = TryLater(f"Slack's socket failed ({type(error).__name__}).")
            nursery.cancel_scope.cancel()
        self._open -= link.ready
        if not self._open:
            self.transport.lost(link.failure or TryLater("Slack's socket went silent."))
        link.replace.set()

    async def _converse(self, link: Link, nursery: trio.Nursery) -> None:
        url = (await self.api.call("apps.connections.open"))["url"]
        socket = None
        link.scope.relative_deadline = OPEN_SECONDS
        try:
            with link.scope:
                context = tls() if url.startswith("wss:") else None
                socket = await connect_websocket_url(
                    nursery, url, context, max_message_size=MAX_ENVELOPE
                )
                nursery.start_soon(self._ping, socket, link)
                while True:
                    self._read(await socket.get_message(), socket, link)
        finally:
            if socket:  # Bounded, as Slack leaves the connection open after the closing handshake.
                with trio.move_on_after(0.5, shield=True):
                    await socket.aclose()

    def _read(self, frame: str | bytes, socket: WebSocketConnection, link: Link) -> None:
        try:
            envelope = json.loads(frame)
        except ValueError:
            envelope = None
        match envelope:
            case {"type": "hello"} if not link.ready:
                if not self._open:
                    self.on_gap()
                self._open += 1
                link.ready, link.scope.deadline = True, float("inf")
            case {"type": "disconnect"}:
                log.info("Slack is replacing its socket (%s)", envelope.get("reason"))
                link.scope.deadline = trio.current_time() + LINGER_SECONDS
                link.replace.set()
            case {"envelope_id": id}:
                self.on_envelope(envelope, partial(_acknowledge, socket, id))
        self.transport.heard("connected")

    async def _ping(self, socket: WebSocketConnection, link: Link) -> None:
        """A dead link is silent, and so is an idle one; only a ping tells them apart."""
        with suppress(ConnectionClosed):
            while True:
                await trio.sleep(PING_EVERY)
                with trio.move_on_after(PONG_SECONDS) as waiting:
                    await socket.ping()
                if waiting.cancelled_caught:
                    return link.scope.cancel()
                self.transport.heard("connected")


async def _acknowledge(socket: WebSocketConnection, id: str) -> None:
    # An envelope that goes unacknowledged comes again, and the inbox knows it.
    with trio.move_on_after(1, shield=True), suppress(ConnectionClosed):
        await socket.send_message(json.dumps({"envelope_id": id}))
