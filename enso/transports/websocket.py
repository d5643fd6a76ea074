"""Opening a WebSocket for any platform, by the same route as the platform's calls.

httpx connects and makes the opening handshake, so the proxy and the trusted authorities apply.
trio-websocket then speaks the protocol over httpx's connection.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import trio
from trio_websocket import WebSocketConnection, wrap_client_stream
from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection
from wsproto.utilities import generate_accept_token, generate_nonce

from enso.network.routes import httpcore
from enso.transports.base import TryLater
from enso.transports.http import Http, retry_after

CLOSE_SECONDS = 0.5  # Some servers leave the connection open after the closing handshake.
RECEIVE_BYTES = 65536


@asynccontextmanager
async def open_websocket(
    nursery: trio.Nursery, http: Http, url: str, max_message_size: int
) -> AsyncIterator[WebSocketConnection]:
    """Hold a ws:// or wss:// socket open for the block. Raises TryLater if it cannot be opened.

    The socket's reader runs in `nursery`. The socket is closed however the block ends, and the
    server is told so if the nursery has not been cancelled. No error quotes the address, which
    may hold a ticket.
    """
    nonce = generate_nonce()
    headers = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Key": nonce.decode(),
        "Sec-WebSocket-Version": "13",
    }
    async with http.upgrade("http" + url.removeprefix("ws"), headers) as response:
        if response.status_code != 101:
            reason = f"{http.platform}'s socket was refused (HTTP {response.status_code})."
            raise TryLater(reason, retry_after(response))
        if response.headers.get("Sec-WebSocket-Accept") != generate_accept_token(nonce).decode():
            raise TryLater(f"{http.platform}'s socket did not answer as a WebSocket does.")
        # trio-websocket is annotated for sockets alone, but it takes any stream.
        stream: Any = _UpgradedStream(response.extensions["network_stream"])
        socket = await wrap_client_stream(
            nursery, stream, response.url.host, "/", max_message_size=max_message_size
        )
        try:
            yield socket
        finally:
            with trio.move_on_after(CLOSE_SECONDS, shield=True):
                await socket.aclose()


class _UpgradedStream(trio.abc.Stream):
    """httpx's connection after the opening handshake, as a Trio stream.

    trio-websocket always begins with a handshake of its own. The server has already had one, so
    this second one is answered here and never sent.
    """

    def __init__(self, connection: httpcore.AsyncNetworkStream) -> None:
        self._connection = connection
        self._handshake_answered = False
        self._unread_answer = b""

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        if not self._handshake_answered:
            self._unread_answer = _acceptance_of(bytes(data))
            self._handshake_answered = True
            return
        try:
            await self._connection.write(bytes(data))
        except httpcore.NetworkError as error:
            raise trio.BrokenResourceError from error

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        size = max_bytes or RECEIVE_BYTES
        if self._unread_answer:
            data = self._unread_answer[:size]
            self._unread_answer = self._unread_answer[size:]
            return data
        try:
            return await self._connection.read(size)
        except httpcore.NetworkError as error:
            raise trio.BrokenResourceError from error

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def aclose(self) -> None:
        await self._connection.aclose()


def _acceptance_of(request: bytes) -> bytes:
    """What a server would send to accept this opening handshake."""
    server = WSConnection(ConnectionType.SERVER)
    server.receive_data(request)
    return server.send(AcceptConnection())
