"""Running the service: as `enso serve`, or inside `enso chat`."""

import logging
import signal
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import trio

from actors import GaveUp, running
from enso.config.check import remarks
from enso.config.file import config_text
from enso.core import lineage, processes
from enso.core.errors import EnsoError
from enso.core.locks import locked
from enso.home.layout import prepare_home, write_launcher
from enso.home.log import start_logging
from enso.home.paths import Home
from enso.home.secrets import export_secrets
from enso.jobs.bundled import install_bundled_jobs
from enso.operations.env import Env, Mode
from enso.service import tree

log = logging.getLogger(__name__)


class AlreadyRunning(EnsoError):
    """Another process holds this home's service lock."""


@asynccontextmanager
async def service(env: Env) -> AsyncIterator[None]:
    """Run the tree during the block, as the home's only service."""
    home = env.home
    with locked(home.service_lock) as ours:
        if not ours:
            raise AlreadyRunning(
                f"Enso is already running for {home.root}.", hint="See it: enso status"
            )
        prepare_home(home, refresh=True)
        write_launcher(home)
        if home.config.exists():
            install_bundled_jobs(home, env.config)
        if reaped := await processes.end_all(partial(lineage.orphans, str(home.root))):
            log.warning("Ended %d processes left by an earlier run", reaped)
        log.info("Enso is starting (%s)", env.mode)
        try:
            async with running(tree.build(env)):
                yield
        except GaveUp as error:
            raise EnsoError(f"Enso stopped because {error}.", hint="See: enso logs") from None
        log.info("Enso has stopped")


def serve(home: Home, *, debug: bool, echo: bool) -> bool:
    """Run until a signal or the `restart` command. Returns whether to start again."""
    config_text(home)  # The offline agent is for trying `enso chat`, not for a lasting service.
    env = _prepare(home, "serve", debug=debug, echo=echo)
    for finding in remarks(home, env.config):
        log.warning("%s. %s", finding.message, finding.fix)

    async def main() -> bool:
        restart = trio.CancelScope()
        env.on("restart", lambda _: restart.cancel())
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            async with service(env):
                with restart:
                    await anext(signals)
        return restart.cancelled_caught

    return trio.run(main)


@contextmanager
def beside(home: Home, mode: Mode) -> Iterator[None]:
    """Run the service on another thread during the block, for `enso chat` to attach to."""
    ready, leave = threading.Event(), threading.Event()
    failures: list[EnsoError] = []

    async def main() -> None:
        while not leave.is_set():
            env, restart = _prepare(home, mode), trio.CancelScope()
            if mode == "chat":
                env.on("restart", lambda _, scope=restart: scope.cancel())  # type: ignore[misc]
            async with service(env):
                ready.set()
                with restart:
                    await trio.to_thread.run_sync(leave.wait, abandon_on_cancel=True)

    def host() -> None:
        try:
            trio.run(main)
        except EnsoError as error:
            failures.append(error)
        finally:
            ready.set()

    thread = threading.Thread(target=host, name="service")
    thread.start()
    try:
        ready.wait()
        if failures:
            raise failures[0]
        yield
    finally:
        leave.set()
        thread.join()


def _prepare(home: Home, mode: Mode, *, debug: bool = False, echo: bool = False) -> Env:
    env = Env.open(home, mode)
    settings = env.config.logging
    level = "DEBUG" if debug else settings.level
    start_logging(home, level, settings.max_bytes, settings.backups, echo=echo)
    export_secrets(home)
    return env
