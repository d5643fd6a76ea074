"""A platform's HTTP client: one pool, few requests at a time, and no token in any error."""

import ssl
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from functools import cache, lru_cache
from typing import Any

import trio

from enso.core.redact import redact
from enso.transports.base import Rejected, TryLater

# httpx would load its own command line, and rich with it: a third of the service's start-up.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

import httpx  # noqa: E402

Response = httpx.Response
URL = httpx.URL
InvalidURL = httpx.InvalidURL

CALLS = 16  # The pool's bookkeeping grows with the square of the requests in it.
TRANSFERS = 4
CONNECT_SECONDS = 10.0
CALL_SECONDS = 30.0
TRANSFER_SECONDS = 120.0  # Of silence, not in all.


@cache
def tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class Http:
    def __init__(self, platform: str) -> None:
        self._platform = platform
        self._clients: dict[bool, httpx.AsyncClient] = {}
        self._calls = trio.Semaphore(CALLS)
        self._transfers = trio.Semaphore(TRANSFERS)

    async def post(self, url: str, *, held: float = 0, **request: Any) -> Response:
        """A call. One that the server may hold for `held` seconds takes no other's turn."""
        async with nullcontext() if held else self._calls:
            return await self._post(url, CALL_SECONDS + held, request)

    async def upload(self, url: str, **request: Any) -> Response:
        async with self._transfers:
            return await self._post(url, TRANSFER_SECONDS, request)

    @asynccontextmanager
    async def download(self, url: str, headers: dict[str, str]) -> AsyncIterator[Response]:
        """Open a GET. Redirects are the caller's to judge."""
        async with self._transfers:
            with self._translated():
                async with self._client(url).stream(
                    "GET", url, headers=headers, timeout=_timeout(CALL_SECONDS)
                ) as response:
                    yield response

    async def aclose(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].aclose()

    async def _post(self, url: str, seconds: float, request: dict[str, Any]) -> Response:
        with self._translated():
            return await self._client(url).post(_parsed(url), timeout=_timeout(seconds), **request)

    def _client(self, url: str) -> httpx.AsyncClient:
        # A plain-HTTP server is a local one, which needs neither a proxy nor the CA bundle.
        secure = not url.startswith("http://")
        if secure not in self._clients:
            self._clients[secure] = httpx.AsyncClient(
                verify=tls() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                trust_env=secure,
                limits=httpx.Limits(max_keepalive_connections=8, keepalive_expiry=30),
            )
        return self._clients[secure]

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (httpx.InvalidURL, UnicodeError, httpx.LocalProtocolError):
            # Their text would quote the URL or the header, and so the token.
            raise TryLater(f"{self._platform}'s token or api_url is malformed.") from None
        except (httpx.HTTPError, ssl.SSLError) as error:
            cause = redact(f"{type(error).__name__}: {error}".removesuffix(": "))
            raise TryLater(f"{self._platform} cannot be reached ({cause}).") from None


@lru_cache(maxsize=32)
def _parsed(url: str) -> httpx.URL:
    """The same few are called all day, and parsing one is a tenth of a call's work."""
    return httpx.URL(url)


def _timeout(seconds: float) -> httpx.Timeout:
    return httpx.Timeout(seconds, connect=CONNECT_SECONDS)


def answer_of(response: Response) -> dict[str, Any]:
    """The JSON object in a response. A gateway's error page gives an empty one."""
    try:
        answer = response.json()
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}


def retry_after(response: Response) -> float | None:
    text = response.headers.get("retry-after", "")
    return float(text) if text.replace(".", "", 1).isdecimal() else None


def check_status(response: Response) -> None:
    """For file transfers, which have no answer but their status."""
    reason = f"The server answered with HTTP {response.status_code}."
    if response.status_code == 429 or response.is_server_error:
        raise TryLater(reason, retry_after(response))
    if not response.is_success:
        raise Rejected(reason)
