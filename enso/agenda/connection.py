"""Requests to an account's server. Its password goes to its own origin and nowhere else."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from urllib.parse import urljoin

import trio
from attrs import frozen

from enso.agenda.model import Account
from enso.core.errors import EnsoError, check_size
from enso.core.text import one_line
from enso.network.download import CONNECT_SECONDS, is_loopback
from enso.network.routes import cause_of, httpx, new_client

MAX_ANSWER = 32 * 1024 * 1024
MAX_REDIRECTS = 5
REQUEST_SECONDS = 30


class Refused(EnsoError):
    """The server answered, but not with what was asked for."""


class SignInRefused(Refused):
    """The server wants another user or password."""


class Elsewhere(Refused):
    """The server points to another origin, which is not given the password."""


class NoAnswer(EnsoError):
    """The request may have arrived, and may have been carried out."""


@frozen
class Answer:
    status: int
    url: str
    headers: httpx.Headers
    body: bytes

    @property
    def text(self) -> str:
        # A line may be folded in the middle of a character.
        unfolded = self.body.replace(b"\r\n ", b"").replace(b"\r\n\t", b"")
        return unfolded.decode("utf-8-sig", errors="replace")


class Connection:
    """Errors name only the host, since the rest of an address may be a secret."""

    def __init__(self, account: Account, client: httpx.AsyncClient) -> None:
        self._account = account
        self._client = client
        self._origin = _checked(account.url or account.feed)
        self.host = self._origin.host

    async def send(
        self, method: str, url: str, body: str = "", headers: Mapping[str, str] | None = None
    ) -> Answer:
        """Make a request, and follow its redirects."""
        for _ in range(MAX_REDIRECTS + 1):
            answer = await self._exchange(method, _checked(url), body, headers)
            if answer.status == 401:
                raise SignInRefused(
                    f"{self.host} refused the sign-in.",
                    hint="Most providers want an app password, and not your usual one. "
                    "Give it with: enso calendar add NAME --url URL --user USER",
                )
            has_moved = answer.status in (301, 302, 307, 308)
            if not has_moved and (method, answer.status) != ("GET", 303):
                return answer
            url = self.resolve(url, answer.headers.get("location", ""))
        raise Refused(f"{self.host} redirects too often.")

    def resolve(self, base: str, reference: str) -> str:
        try:
            return urljoin(base, reference.strip())
        except ValueError:
            raise Refused(f"{self.host} gave an address that is not valid.") from None

    def expect(self, answer: Answer, *statuses: int) -> Answer:
        if answer.status not in statuses:
            raise Refused(f"{self.host} answered with HTTP {answer.status}.")
        return answer

    async def _exchange(
        self, method: str, url: httpx.URL, body: str, headers: Mapping[str, str] | None
    ) -> Answer:
        request = self._client.stream(
            method, url, content=body.encode(), headers=headers, auth=self._credentials_for(url)
        )
        data = bytearray()
        try:
            with trio.fail_after(REQUEST_SECONDS):
                async with request as response:
                    async for chunk in response.aiter_bytes():
                        data += chunk
                        check_size(f"The answer of {self.host}", len(data), MAX_ANSWER)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise EnsoError(f"{self.host} cannot be reached ({cause_of(error)}).") from None
        except (trio.TooSlowError, httpx.TimeoutException):
            raise NoAnswer(f"{self.host} did not answer in time.") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:  # Its text may quote the address.
            raise NoAnswer(f"{self.host} gave no whole answer ({type(error).__name__}).") from None
        return Answer(response.status_code, str(url), response.headers, bytes(data))

    def _credentials_for(self, url: httpx.URL) -> tuple[str, str] | None:
        """Only a feed may move to another origin, and then without credentials."""
        own = self._origin
        account = self._account
        if (url.scheme, url.host, url.port) == (own.scheme, own.host, own.port):
            return (account.user, account.password) if account.user else None
        if own.scheme == "https" and url.scheme != "https":
            raise Refused(f"{self.host} points to an address that is not HTTPS.")
        if account.feed:
            return None
        origin = one_line(f"{url.scheme}://{url.netloc.decode()}")
        raise Elsewhere(
            f"{self.host} points to {origin}, and Enso sends your password only where you said.",
            hint=f"If that is your provider's too, add the calendar with --url {origin}",
        )


@asynccontextmanager
async def connected(account: Account) -> AsyncIterator[Connection]:
    timeout = httpx.Timeout(REQUEST_SECONDS, connect=CONNECT_SECONDS)
    async with new_client(timeout=timeout) as client:
        yield Connection(account, client)


def _checked(address: str) -> httpx.URL:
    try:
        url = httpx.URL(address)
        is_valid = bool(url.host) and (url.port or 0) in range(65536)
    except (httpx.InvalidURL, ValueError):
        is_valid = False
    if not is_valid:
        raise Refused("The calendar's address is not valid.", hint="Begin it with https://.")
    if url.scheme != "https" and not (url.scheme == "http" and is_loopback(address)):
        raise Refused("The calendar's address is neither HTTPS nor on this machine.")
    return url
