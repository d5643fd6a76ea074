"""A platform's HTTP client: one pool, few requests at a time, and no token in any error."""

import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from functools import lru_cache
from typing import Any

import trio

from enso.core.loose_json import as_record
from enso.core.redact import redact
from enso.network.routes import Unreachable, httpx, new_client
from enso.transports.base import Rejected, TryLater

Response = httpx.Response
URL = httpx.URL
InvalidURL = httpx.InvalidURL

CALLS = 16  # The pool's bookkeeping grows with the square of the requests in it.
TRANSFERS = 4
CONNECT_SECONDS = 10.0
CALL_SECONDS = 30.0
TRANSFER_SECONDS = 120.0  # Of silence, not in all.


class Http:
    """Makes one platform's requests. A failure of the network is raised as TryLater."""

    def __init__(self, platform: str) -> None:
        self.platform = platform
        self._open_client: httpx.AsyncClient | None = None
        self._calls = trio.Semaphore(CALLS)
        self._transfers = trio.Semaphore(TRANSFERS)

    async def post(self, url: str, *, held: float = 0, **request: Any) -> Response:
        """Make a call. One that the server may hold for `held` seconds is not counted in CALLS."""
        if held:
            return await self._request("POST", url, CALL_SECONDS + held, request)
        return await self.call("POST", url, **request)

    async def call(self, method: str, url: str, **request: Any) -> Response:
        async with self._calls:
            return await self._request(method, url, CALL_SECONDS, request)

    async def upload(self, url: str, **request: Any) -> Response:
        async with self._transfers:
            return await self._request("POST", url, TRANSFER_SECONDS, request)

    @asynccontextmanager
    async def download(self, url: str, headers: dict[str, str]) -> AsyncIterator[Response]:
        """Open a GET for a file. A redirect is not followed, as the caller must judge it."""
        async with self._transfers, self._get(url, headers) as response:
            yield response

    def upgrade(self, url: str, headers: dict[str, str]) -> AbstractAsyncContextManager[Response]:
        """Open a GET that asks for another protocol. It counts as neither a call nor a transfer."""
        return self._get(url, headers)

    async def aclose(self) -> None:
        """Close every connection. A later request opens a new one."""
        client = self._open_client
        self._open_client = None
        if client is not None:
            await client.aclose()

    @asynccontextmanager
    async def _get(self, url: str, headers: dict[str, str]) -> AsyncIterator[Response]:
        timeout = _timeout(CALL_SECONDS)
        with self._translated():
            request = self._client().stream("GET", url, headers=headers, timeout=timeout)
            async with request as response:
                yield response

    async def _request(
        self, method: str, url: str, seconds: float, request: dict[str, Any]
    ) -> Response:
        timeout = _timeout(seconds)
        with self._translated():
            return await self._client().request(method, _parsed(url), timeout=timeout, **request)

    def _client(self) -> httpx.AsyncClient:
        if self._open_client is None:
            self._open_client = new_client()
        return self._open_client

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except Unreachable as error:
            raise TryLater(f"{self.platform} cannot be reached. {error}") from None
        except (httpx.InvalidURL, UnicodeError, httpx.LocalProtocolError):
            # Their text would quote the URL or the header, and so the token.
            raise TryLater(f"{self.platform}'s token or api_url is malformed.") from None
        except (httpx.HTTPError, ssl.SSLError) as error:
            cause = redact(f"{type(error).__name__}: {error}".removesuffix(": "))
            raise TryLater(f"{self.platform} cannot be reached ({cause}).") from None


@lru_cache(maxsize=32)
def _parsed(url: str) -> httpx.URL:
    """The same few addresses are called all day, and parsing one is a tenth of a call's work."""
    return httpx.URL(url)


def _timeout(seconds: float) -> httpx.Timeout:
    return httpx.Timeout(seconds, connect=CONNECT_SECONDS)


def answer_of(response: Response) -> dict[str, Any]:
    """The JSON object in a response. A gateway's error page gives an empty one."""
    try:
        return as_record(response.json())
    except (ValueError, RecursionError):
        return {}


def retry_after(response: Response, header: str = "retry-after") -> float | None:
    """The seconds that the server asks Enso to wait, if it names a number."""
    text = response.headers.get(header, "")
    if not text.replace(".", "", 1).isdecimal():
        return None
    return float(text)


def check_status(response: Response) -> None:
    """Raise TryLater or Rejected for a failed file transfer, whose only answer is its status."""
    reason = f"The server answered with HTTP {response.status_code}."
    if response.status_code == 429 or response.is_server_error:
        raise TryLater(reason, retry_after(response))
    if not response.is_success:
        raise Rejected(reason)
