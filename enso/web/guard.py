"""What every request must pass, and what every response carries."""

import ipaddress
import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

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
_HOST = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def guarded(app: ASGIApp) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = _refusal(scope) if scope["type"] == "http" else None
        await (refusal or app)(scope, receive, send_with_headers)

    return guard


def _refusal(scope: Scope) -> Response | None:
    # A site can point its own name at 127.0.0.1, but then the browser sends that name here.
    # Any port will do, for the sake of SSH tunnels.
    host = _HOST.fullmatch(Headers(scope=scope).get("host", ""))
    if not host or not is_loopback(host["v6"] or host["name"]):
        return PlainTextResponse("Open the viewer as localhost or 127.0.0.1.\n", 400)
    if scope["method"] not in ("GET", "HEAD"):
        return PlainTextResponse("The viewer is read-only.\n", 405, {"Allow": "GET, HEAD"})
    return None
