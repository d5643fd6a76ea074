"""The viewer's process: a loopback socket, and Hypercorn on Trio until a signal comes."""

import logging
import signal
import socket
from collections.abc import Callable
from typing import Any

import trio
from hypercorn.config import Config
from hypercorn.trio import serve as hypercorn

from enso.core.errors import EnsoError
from enso.home.paths import Home
from enso.web import process
from enso.web.app import application
from enso.web.guard import is_loopback


def serve(home: Home, port: int | None, on_ready: Callable[[process.Viewer], None]) -> None:
    settings = process.settings(home)
    with process.claimed(home) as announce:
        listener = _listen(settings.host, settings.port if port is None else port)
        host, port = listener.getsockname()[:2]
        if ":" in host:
            host = f"[{host}]"
        key = process.key_of(home)
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")

        async def main() -> None:
            with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
                async with application(home, key) as app:
                    announce(f"http://{host}:{port}/?key={key}")
                    on_ready(process.find(home))
                    await _run(app, listener, lambda: anext(signals))

        trio.run(main)


async def _run(app: Any, listener: socket.socket, until: Callable[[], Any]) -> None:
    config = Config()
    config.bind = [f"fd://{listener.detach()}"]
    config.errorlog = logging.getLogger("hypercorn")
    config.graceful_timeout = 1
    config.include_server_header = False
    await hypercorn(app, config, shutdown_trigger=until)


def _listen(host: str, port: int) -> socket.socket:
    if not is_loopback(host):
        raise EnsoError(
            f"web.host is {host!r}, but the viewer has no encryption and listens on loopback only.",
            hint="Run `enso config unset web.host`. From another machine, use an SSH tunnel.",
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise EnsoError(
            f"The viewer cannot listen on {host}, port {port}: {reason}.",
            hint="Choose another with --port, or for good: enso config set web.port 8788",
        ) from None
