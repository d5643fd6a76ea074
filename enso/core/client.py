"""The calling end of the control socket. It needs only the standard library, to start quickly.

A call is one JSON line each way, with any number of `{"event": …}` lines before the answer.
"""

import json
import os
import shlex
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from enso.core.errors import EnsoError

PROTOCOL = 1
DOOR = "ENSO_DOOR"  # In a sandbox, the socket to use in place of the service's own.
_LONGEST_ADDRESS = 100  # The kernel's limit is 108 bytes on Linux and 104 on macOS.

OnEvent = Callable[[Any], None]


class NoService(Exception):
    """Nothing listens, so nothing was sent and the caller may do the work itself."""


class ServiceGone(EnsoError):
    """The service hung up after the request was sent, so it may have acted."""


@contextmanager
def address(path: Path) -> Iterator[str]:
    """A name for the socket at `path` that is short enough to bind or connect to."""
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        yield str(path)
        return
    link = Path(f"/tmp/enso-{os.urandom(8).hex()}")
    link.symlink_to(path.parent)
    try:
        yield str(link / path.name)
    finally:
        link.unlink()


def request_for(operation: str, args: dict[str, Any]) -> dict[str, Any]:
    caller = {name: value for name, value in os.environ.items() if name.startswith("ENSO_")}
    return {
        "protocol": PROTOCOL,
        "operation": operation,
        "args": args,
        "caller": caller,
        "command": shlex.join(["enso", *sys.argv[1:]]),
    }


def result_of(answer: dict[str, Any]) -> Any:
    if "error" in answer:
        raise EnsoError(answer["error"], hint=answer["hint"])
    return answer["result"]


def send(path: Path, request: dict[str, Any], on_event: OnEvent | None = None) -> Any:
    """Have the running service carry out a request, and return its result."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            with address(path) as name:
                connection.connect(name)
        except (FileNotFoundError, ConnectionRefusedError, NotADirectoryError):
            raise NoService from None
        except PermissionError:
            raise EnsoError("This process is not allowed to reach Enso's socket.") from None
        for message in _exchange(connection, request):
            if "event" not in message:
                return result_of(message)
            if on_event is not None:
                on_event(message["event"])
    raise ServiceGone("Enso stopped before it answered.", hint="See what happened: enso logs")


def _exchange(connection: socket.socket, request: dict[str, Any]) -> Iterator[dict[str, Any]]:
    try:
        connection.sendall(json.dumps(request).encode() + b"\n")
        with connection.makefile("rb") as lines:
            yield from (json.loads(line) for line in lines if line.endswith(b"\n"))
    except ConnectionError:
        return
