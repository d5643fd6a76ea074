"""What every request must pass, and what every response carries."""

import hmac
import ipaddress
import re
from urllib.parse import urlencode

import trio
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from enso.web.accounts import account_of

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_COOKIE_SECONDS = 400 * 24 * 3600  # The longest that browsers keep one. Each visit renews it.
_NO_KEY = """\
This viewer is its owner's alone.

To get in, run this where Enso runs, and open the address that it prints:

    enso web status

Through an SSH tunnel, put the tunnel's port in that address. Your browser then remembers it.
"""
_HOST = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def guarded(app: ASGIApp, key: str) -> ASGIApp:
    """Let in only those who bring the key, or the cookie that they were given for it."""
    name = f"enso-{_signed(key, 'name')[:8]}"  # So that two homes' viewers each keep their own.

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        added = dict(HEADERS)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for header, value in added.items():
                    headers.setdefault(header, value)
            await send(message)

        if scope["type"] != "http":
            return await app(scope, receive, send)
        if refusal := _refusal(scope):
            return await refusal(scope, receive, send_with_headers)
        request = Request(scope)
        cookie = await trio.to_thread.run_sync(_cookie_for, scope, key)
        has_key = _is_same(request.query_params.get("key", ""), key)
        if not has_key and not _is_same(request.cookies.get(name, ""), cookie):
            return await PlainTextResponse(_NO_KEY, 403)(scope, receive, send_with_headers)
        added["Set-Cookie"] = (
            f"{name}={cookie}; Max-Age={_COOKIE_SECONDS}; Path=/; HttpOnly; SameSite=Lax"
        )
        # Pages build links from the query, and none may carry the key.
        query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "key"])
        return await app({**scope, "query_string": query.encode()}, receive, send_with_headers)

    return guard


def _cookie_for(scope: Scope, key: str) -> str:
    """Return the cookie that is good for the account that makes this request, and for no other.

    A browser sends a cookie to every port of a host, so another account's server can collect it.
    """
    return _signed(key, f"account {account_of(scope['client'], scope['server'])}")


def _signed(key: str, text: str) -> str:
    return hmac.new(key.encode(), text.encode(), "sha256").hexdigest()


def _is_same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def _refusal(scope: Scope) -> Response | None:
    # A site can point its own name at 127.0.0.1, but then the browser sends that name here.
    # Any port will do, for the sake of SSH tunnels.
    host = _HOST.fullmatch(Headers(scope=scope).get("host", ""))
    if not host or not is_loopback(host["v6"] or host["name"]):
        return PlainTextResponse("Open the viewer as localhost or 127.0.0.1.\n", 400)
    if scope["method"] not in ("GET", "HEAD"):
        return PlainTextResponse("The viewer is read-only.\n", 405, {"Allow": "GET, HEAD"})
    return None
