"""Starting, finding and stopping the viewer. None of this needs the `web` extra's libraries.

These are not operations: the service would then be the viewer's parent, and take it along when
its unit stops.
"""

import os
import re
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
from attrs import field, frozen

from enso.config.model import WebSettings
from enso.core.errors import EnsoError
from enso.core.files import write_atomic
from enso.core.locks import locked
from enso.core.processes import detach, has_ended
from enso.home.paths import Home
from enso.settings.format import config_source

START_SECONDS = 60
STOP_SECONDS = 5
_LIBRARIES = ("hypercorn", "jinja2", "mdit_py_plugins", "starlette")
_LOG_BYTES = 1024 * 1024


@frozen
class Viewer:
    running: bool
    pid: int | None = None
    url: str | None = field(default=None, repr=False)  # With the key, so for the owner's eyes only.

    @property
    def address(self) -> str | None:
        """The URL without the key."""
        return self.url and self.url.partition("?")[0]


def pid_file(home: Home) -> Path:
    return home.root / "web.pid"


def log_file(home: Home) -> Path:
    return home.root / "web.log"


def _url_file(home: Home) -> Path:
    return home.runtime / "web.url"


def key_of(home: Home) -> str:
    """Return the viewer's key, making one if need be. No sandbox or backup holds its folder."""
    path = home.runtime / "web.key"
    with suppress(FileNotFoundError):
        key = path.read_text(errors="replace").strip()
        if re.fullmatch("[0-9a-f]{32}", key):
            return key
    key = secrets.token_hex(16)
    write_atomic(path, key, 0o600)
    return key


def check_ready(home: Home) -> None:
    if not all(map(find_spec, _LIBRARIES)):
        pip = f'{sys.executable} -m pip install ".[web]"'
        raise EnsoError(
            "The viewer needs Enso's `web` extra, which is not installed.",
            hint=f"In Enso's source directory, run `make install`, or: {pip}",
        )
    home.require()


def settings(home: Home) -> WebSettings:
    """Return the viewer's settings, or the defaults if config.json is broken, so it can say so."""
    try:
        return config_source(home).current().web
    except EnsoError:
        return WebSettings()


def find(home: Home) -> Viewer:
    """Return the running viewer. Its lock is the evidence, since a crash leaves a stale pid."""
    with suppress(FileNotFoundError, ValueError):
        pid = int(pid_file(home).read_text())
        url = _url_file(home).read_text()
        with locked(pid_file(home), shared=True) as free:
            if not free:
                return Viewer(True, pid, url)
    return Viewer(False)


@contextmanager
def claimed(home: Home) -> Iterator[Callable[[str], None]]:
    """Be the home's only viewer during the block. Yields the function that announces its URL."""

    def announce(url: str) -> None:
        write_atomic(_url_file(home), url, 0o600)
        pid_file(home).write_text(f"{os.getpid()}\n")

    for _ in range(5):  # `find` holds the lock too, for an instant.
        with locked(pid_file(home)) as ours:
            if ours:
                pid_file(home).write_text("")
                try:
                    yield announce
                finally:
                    _url_file(home).unlink(missing_ok=True)
                    pid_file(home).unlink(missing_ok=True)
                return
        time.sleep(0.05)
    raise EnsoError("The viewer is already running.", hint="See where: enso web status")


def start(home: Home, port: int | None) -> Viewer:
    """Start the viewer in the background, unless it runs, and return once it is listening."""
    check_ready(home)
    viewer = find(home)
    if viewer.running:
        if port and not str(viewer.address).endswith(f":{port}/"):
            raise EnsoError(
                f"The viewer is already running, at {viewer.address}",
                hint="To move it, stop it first: enso web stop",
            )
        return viewer
    log = log_file(home)
    log.touch(0o600)
    if log.stat().st_size > _LOG_BYTES:
        log.write_bytes(b"")
    earlier = log.stat().st_size
    argv = [sys.executable, "-I", "-m", "enso", "web", "start", "--foreground"]
    argv += [] if port is None else ["--port", str(port)]
    child = psutil.Process(detach(argv, {**os.environ, "ENSO_HOME": str(home.root)}, log))
    _wait(lambda: find(home).running or has_ended(child), START_SECONDS)
    viewer = find(home)
    if viewer.running:
        return viewer
    _end(child)
    said = log.read_bytes()[earlier:].decode(errors="replace").strip()
    raise EnsoError(said.removeprefix("Error: ") or f"The viewer did not start. See {log}.")


def stop(home: Home) -> None:
    viewer = find(home)
    if viewer.running:
        with suppress(psutil.NoSuchProcess):
            _end(psutil.Process(viewer.pid))


def _end(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        for send in (process.terminate, process.kill):
            send()
            if _wait(lambda: has_ended(process), STOP_SECONDS):
                return


def _wait(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return met
