"""The HTTP client behind every outgoing connection, with the owner's proxy and authorities.

This module imports httpx, which is slow, so import it only where a connection is made. Take
httpx and httpcore from here, where they are loaded without the parts that Enso does not need.
"""

import ssl
import sys
from typing import Any

import trio

from enso.core.errors import EnsoError
from enso.core.redact import redact
from enso.network.certificates import tls_context, trust_hint
from enso.network.proxies import ProxyRules, ProxySetting

# httpx would load its own command line, and rich with it: a third of the service's start-up.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
# httpcore would load SOCKS for everyone. `_load_socks` does so for those who have such a proxy.
sys.modules.setdefault("socksio", None)  # type: ignore[arg-type]
# It would also load HTTP/2, which is never used here but comes with the viewer's server.
sys.modules.setdefault("h2", None)  # type: ignore[arg-type]

import httpcore as httpcore  # noqa: E402
import httpx as httpx  # noqa: E402

for _optional in ("socksio", "h2"):
    if sys.modules[_optional] is None:
        del sys.modules[_optional]

MAX_SOCKS_CREDENTIAL = 255  # Bytes, for the user and for the password.
_LIMITS = httpx.Limits(max_keepalive_connections=8, keepalive_expiry=30)


class Unreachable(EnsoError):
    """No connection was made, and the message names the variable that may be at fault."""


def new_client(**options: Any) -> httpx.AsyncClient:
    """An httpx client with these options. Its requests may raise Unreachable too."""
    return httpx.AsyncClient(transport=_Router(), trust_env=False, **options)


def cause_of(error: BaseException) -> str:
    """Why a request failed. httpx leaves a TLS failure's own message several exceptions down."""
    for each in _chain(error):
        if str(each):
            return redact(str(each))
    return type(error).__name__


class _Router(httpx.AsyncBaseTransport):
    """Sends each request directly or through the proxy, and keeps a pool for each route."""

    def __init__(self) -> None:
        self._rules = ProxyRules.from_environment()
        self._pools: dict[str | ProxySetting, httpx.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        if url.scheme != "https":
            # A plain-HTTP server is a local one, which needs neither a proxy nor the CA bundle.
            return await self._pool("http").handle_async_request(request)
        proxy = self._rules.proxy_for(url.host, url.port or 443)
        try:
            if proxy:
                return await self._send_through(proxy, request)
            return await self._pool("https").handle_async_request(request)
        except httpx.ConnectError as error:
            _check_trust(error, f"The certificate of {url.host}")
            raise

    async def aclose(self) -> None:
        while self._pools:
            _, pool = self._pools.popitem()
            await pool.aclose()

    async def _send_through(self, proxy: ProxySetting, request: httpx.Request) -> httpx.Response:
        pool = self._pool(proxy)
        tunnel = _Tunnel(proxy, request.url.host, request.extensions["timeout"]["connect"])
        request.extensions = {**request.extensions, "trace": tunnel.observe}
        try:
            # httpcore would wait for ever for a SOCKS proxy that accepts and then says nothing.
            with tunnel.opening:
                return await pool.handle_async_request(request)
            raise httpx.ConnectTimeout("")
        except Exception as error:
            if tunnel.is_open:
                raise
            raise tunnel.failure(error) from None
        finally:
            if not tunnel.is_open:
                # httpcore neither closes a half-made tunnel nor takes it out of its pool.
                self._pools.pop(proxy, None)
                await tunnel.abandon()

    def _pool(self, route: str | ProxySetting) -> httpx.AsyncHTTPTransport:
        if route not in self._pools:
            self._pools[route] = _new_pool(route)
        return self._pools[route]


class _Tunnel:
    """Follows one request's way through a proxy, so that a failure is blamed on the right party."""

    def __init__(self, proxy: ProxySetting, host: str, step_seconds: float) -> None:
        self.opening = trio.CancelScope()  # It limits each step until the tunnel is open.
        self.is_open = False
        self._variable = proxy.variable
        self._host = host
        self._step_seconds = step_seconds
        self._stream: httpcore.AsyncNetworkStream | None = None
        self._proxy_agreed = False

    async def observe(self, event: str, details: dict[str, Any]) -> None:
        """Take one event of httpcore's `trace` extension."""
        if self.is_open:
            return
        self.opening.deadline = trio.current_time() + self._step_seconds
        if event.endswith(".connect_tcp.complete"):
            self._stream = details["return_value"]
        elif event in ("proxy.start_tls.started", "socks.start_tls.started"):
            self._proxy_agreed = True
        elif event == "http11.send_request_headers.started":
            self.is_open = details["request"].method != b"CONNECT"
            if self.is_open:
                self.opening.deadline = float("inf")

    def failure(self, error: Exception) -> Unreachable:
        """Say why the tunnel did not open. The proxy's address is left out, for its password."""
        proxy = f"the proxy in {self._variable}"
        if self._proxy_agreed:
            _check_trust(error, f"The certificate of {self._host}, reached through {proxy},")
            return Unreachable(f"TLS with {self._host} failed through {proxy} ({cause_of(error)}).")
        _check_trust(error, f"The certificate of {proxy}")
        hint = "Check its scheme, host and port."
        if isinstance(error, httpx.ProxyError):
            problem = f"refused to connect to {self._host} ({cause_of(error).rstrip('.')})"
            hint = "Check its user and password, and that it allows that host."
        elif isinstance(error, httpx.TimeoutException):
            problem = "did not answer in time"
        elif self._stream is None:
            problem = f"cannot be reached ({cause_of(error)})"
            hint = "Check its host and port, and that it is running."
        else:  # What it sent is not quoted, as that may echo the password.
            problem = "did not answer as a proxy of that kind does"
        return Unreachable(f"The proxy in {self._variable} {problem}.", hint=hint)

    async def abandon(self) -> None:
        if self._stream is not None:
            with trio.CancelScope(shield=True):
                await self._stream.aclose()


def _new_pool(route: str | ProxySetting) -> httpx.AsyncHTTPTransport:
    """A pool for direct "http" or "https" connections, or for those through a proxy."""
    if route == "http":
        return httpx.AsyncHTTPTransport(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), limits=_LIMITS)
    try:
        context = tls_context()
    except EnsoError as error:
        raise Unreachable(error.message, hint=error.hint) from None
    if isinstance(route, str):
        return httpx.AsyncHTTPTransport(context, limits=_LIMITS)
    proxy = _parse(route)
    if proxy.url.scheme == "https":
        proxy.ssl_context = context
    elif proxy.url.scheme != "http":
        _load_socks()
    return httpx.AsyncHTTPTransport(context, limits=_LIMITS, proxy=proxy)


def _parse(setting: ProxySetting) -> httpx.Proxy:
    """Read a proxy's address. An error quotes no part of it, as any part may be the password."""
    malformed = Unreachable(
        f"The proxy in {setting.variable} is not a valid address.",
        hint="Write SCHEME://HOST:PORT or SCHEME://USER:PASSWORD@HOST:PORT, where SCHEME is http, "
        "https, socks5 or socks5h. Percent-encode any /, ? or # in the user and the password.",
    )
    address = setting.address
    if "://" not in address:
        address = f"http://{address}"
    try:
        proxy = httpx.Proxy(address)
        url = proxy.url
        has_host = bool(url.host) and "%" not in url.host
    except (httpx.InvalidURL, ValueError):
        raise malformed from None
    # A path is the rest of a password with a slash in it, whose start would be taken for the port.
    if not has_host or url.raw_path != b"/" or url.fragment:
        raise malformed
    if url.port is not None and not 0 < url.port < 65536:
        raise malformed
    if url.scheme.startswith("socks"):
        if any(len(part) > MAX_SOCKS_CREDENTIAL for part in proxy.raw_auth or ()):
            raise Unreachable(
                f"The proxy in {setting.variable} has a user or a password longer than the "
                f"{MAX_SOCKS_CREDENTIAL} bytes that SOCKS allows."
            )
        proxy.url = url.copy_with(port=url.port or 1080)
    return proxy


def _load_socks() -> None:
    """Put httpcore's SOCKS pool in place of the stub that it made when it found no socksio."""
    from httpcore._async.socks_proxy import AsyncSOCKSProxy

    httpcore.AsyncSOCKSProxy = AsyncSOCKSProxy  # type: ignore[misc]


def _check_trust(error: Exception, certificate: str) -> None:
    """Raise Unreachable if the error comes from a certificate that could not be verified."""
    for each in _chain(error):
        if isinstance(each, ssl.SSLCertVerificationError):
            reason = f"{each.reason}: {each.verify_message.rstrip('.')}"
            message = f"{certificate} is not trusted ({reason})."
            raise Unreachable(message, hint=trust_hint()) from None


def _chain(error: BaseException) -> list[BaseException]:
    """An exception and those that led to it, outermost first."""
    deeper = error.__cause__ or error.__context__
    if deeper is None:
        return [error]
    return [error, *_chain(deeper)]
