"""HTTP for webhooks: one request to a connection, parsed by h11, within fixed limits."""

import json
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus

import h11
import trio
from attrs import Factory, field, frozen

from enso.core.errors import MAX_INPUT

MAX_BODY = MAX_INPUT
MAX_HEAD = 16 * 1024
MAX_WAITED_FOR = 64  # Connections on which Enso is waiting for the sender.
REQUEST_SECONDS = 10.0
LINGER_SECONDS = 1.0
log = logging.getLogger(__name__)


@frozen
class Response:
    status: int
    body: dict[str, object]
    headers: dict[str, str] = Factory(dict)


class Refusal(Exception):
    """Ends a request with this status. `reason` is a sentence for the sender."""

    def __init__(self, status: int, reason: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(reason)
        self.response = Response(status, {"ok": False, "error": reason}, headers or {})


@frozen
class Request:
    """The body is read only when asked for, so that a stranger can be refused without it."""

    method: str
    path: str
    headers: dict[str, str] = field(repr=False)  # By lowercase name.
    read_body: Callable[[], Awaitable[bytes]]


class Server:
    def __init__(self, answer: Callable[[Request], Awaitable[Response]]) -> None:
        self._answer = answer
        self._waits: list[trio.CancelScope] = []

    async def serve(self, stream: trio.SocketStream) -> None:
        """Answer one request and close. Nothing that a sender does makes this raise."""
        connection = _Connection(stream, self._waits)
        async with stream:
            with suppress(trio.BrokenResourceError, OSError):
                await connection.respond(await self._response_for(connection))

    async def _response_for(self, connection: "_Connection") -> Response:
        try:
            return await self._answer(await connection.read_head())
        except Refusal as refusal:
            return refusal.response
        except trio.BrokenResourceError:
            raise
        except Exception:
            log.exception("A webhook hit a bug")
            return Refusal(500, "Enso hit a bug.").response


class _Connection:
    def __init__(self, stream: trio.SocketStream, waits: list[trio.CancelScope]) -> None:
        self._stream = stream
        self._waits = waits
        self._parser = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD)
        self._deadline = trio.current_time() + REQUEST_SECONDS
        self._stated_size = 0
        self._wants_body = True

    async def read_head(self) -> Request:
        head = await self._next_event()
        if not isinstance(head, h11.Request):
            raise trio.BrokenResourceError
        headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
        self._stated_size = int(headers.get("content-length", 0))
        self._wants_body = head.method != b"HEAD"
        path = head.target.decode("latin-1").partition("?")[0]
        return Request(head.method.decode(), path, headers, self._read_body)

    async def _read_body(self) -> bytes:
        too_large = Refusal(413, f"The body is over the limit of {MAX_BODY:,} bytes.")
        if self._stated_size > MAX_BODY:
            raise too_large
        if self._parser.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        while True:
            event = await self._next_event()
            if not isinstance(event, h11.Data):
                return bytes(body)
            body += event.data
            if len(body) > MAX_BODY:
                raise too_large

    async def _next_event(self) -> object:
        with self._waiting_until(self._deadline):
            while True:
                try:
                    event = self._parser.next_event()
                except h11.RemoteProtocolError as error:
                    # Its own message may quote a header, and so a secret.
                    status = error.error_status_hint
                    raise Refusal(status, f"{HTTPStatus(status).phrase}.") from None
                if event is not h11.NEED_DATA:
                    return event
                self._parser.receive_data(await self._stream.receive_some(MAX_HEAD))
        raise Refusal(408, "The request took too long to arrive.")

    async def respond(self, response: Response) -> None:
        body = json.dumps(response.body).encode() + b"\n"
        headers = {
            "Content-Type": "application/json",
            "Content-Length": str(len(body)),
            "Connection": "close",
            **response.headers,
        }
        status = HTTPStatus(response.status)
        head = h11.Response(status_code=status, reason=status.phrase, headers=[*headers.items()])
        with trio.move_on_after(LINGER_SECONDS):
            if self._wants_body:
                await self._send(head, h11.Data(body), h11.EndOfMessage())
            else:
                await self._send(head, h11.EndOfMessage())
            await self._stream.send_eof()
        if self._parser.their_state in (h11.SEND_BODY, h11.ERROR):
            # Closing on unread data resets the connection, and the sender would miss the answer.
            with self._waiting_until(trio.current_time() + LINGER_SECONDS):
                async for _ in self._stream:
                    pass

    async def _send(self, *events: h11.Event) -> None:
        await self._stream.send_all(b"".join(self._parser.send(each) or b"" for each in events))

    @contextmanager
    def _waiting_until(self, deadline: float) -> Iterator[None]:
        """Wait for the sender during the block, which ends early if too many others are slow too.

        The one with the least time left makes way, so that idle connections cannot lock out a
        sender who does not try again.
        """
        with trio.CancelScope(deadline=deadline) as scope:
            self._waits.append(scope)
            others = [each for each in self._waits if not each.cancel_called]
            if len(others) > MAX_WAITED_FOR:
                min(others, key=lambda each: each.deadline).cancel()
            try:
                yield
            finally:
                self._waits.remove(scope)
