"""Running the service: as `enso serve`, or inside `enso chat`."""

import gc
import logging
import math
import signal
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial

import trio

from actors import GaveUp, running
from enso.config.file import config_text
from enso.core.disk import explain
from enso.core.errors import EnsoError
from enso.core.locks import locked
from enso.core.polling import poll_until
from enso.engine.admission import Admission
from enso.engine.env import Env, Mode
from enso.engine.wakeups import RestartRequested
from enso.home.layout import prepare_home, write_launcher
from enso.home.log import start_logging
from enso.home.paths import Home
from enso.home.secrets import export_secrets
from enso.install.runtime import Runtime
from enso.jobs.bundled import install_bundled_jobs
from enso.runs.lifecycle import end_orphans
from enso.service import gate, tree
from enso.settings.check import remarks
from enso.wiring import open_env

LOCK_PATIENCE = 30.0
log = logging.getLogger(__name__)


class AlreadyRunning(EnsoError):
    """Another process holds this home's service lock."""


@asynccontextmanager
async def service(env: Env, *, trial: bool = False) -> AsyncIterator[None]:
    """Run the tree during the block, as the home's only service."""
    home = env.home
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (
        # Anyone can delete a lock file, so the home itself is locked too.
        locked(home.root) as has_home,
        locked(home.service_lock) as has_lock_file,
        env.clock.in_use(),
    ):
        if not (has_home and has_lock_file) or (env.admission.is_sealed and not trial):
            raise AlreadyRunning(
                f"Enso is already running for {home.root}.", hint="See it: enso status"
            )
        prepare_home(home, refresh=True)
        write_launcher(home)
        if home.config.exists():
            home.offline.unlink(missing_ok=True)
            install_bundled_jobs(home, env.config)
        reaped = await end_orphans(env)
        if reaped:
            log.warning("Ended %d processes left by an earlier run", reaped)
        log.info("Enso is starting (%s)", env.mode)
        try:
            async with running(tree.build(env)):
                yield
        except GaveUp as error:
            raise EnsoError(f"Enso stopped because {error}.", hint="See: enso logs") from None
        log.info("Enso has stopped")


def serve(home: Home, *, debug: bool, echo: bool) -> bool:
    """Run until a signal, the `restart` command or an update. Returns whether to start again."""
    admission = Admission(home)
    deadline = time.monotonic() + LOCK_PATIENCE
    while not admission.is_sealed:
        if not home.offline.exists():  # A lost config.json must not bring the offline agent.
            config_text(home)
        try:
            if not trio.run(_until_stopped, prepare(home, "serve", debug=debug, echo=echo)):
                return False
            break
        except AlreadyRunning:
            # One that is starting, stopping or giving a single reply is worth waiting for.
            daemon = Runtime(home).daemon()
            if daemon.mode != "reply" if daemon else time.monotonic() > deadline:
                raise
            time.sleep(0.5)
    gate.stand_by(home)
    return True


async def _until_stopped(env: Env) -> bool:
    again = trio.CancelScope()
    env.wakeups.on(RestartRequested, lambda _: again.cancel())
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async with service(env):
            gc.freeze()  # What is loaded by now stays, so collections need not look at it.
            with suppress(OSError):  # Advice is no reason to stop.
                for finding in remarks(env.home, env.config):
                    log.warning("%s. %s", finding.message, finding.fix)
            with again:
                await anext(signals)
            if env.admission.is_sealed:
                await _finish_operations(env)
    return again.cancelled_caught


async def _finish_operations(env: Env) -> None:
    """Wait for any command that came in between the updater's last look and the seal."""
    env.home.socket.unlink(missing_ok=True)
    await trio.sleep(0.1)
    await poll_until(lambda: not env.admission.accepted, LOCK_PATIENCE)


@contextmanager
def service_in_thread(home: Home, mode: Mode) -> Iterator[None]:
    """Run the service on another thread during the block, for `enso chat` to attach to."""
    if not Admission(home).is_open and gate.outwait_update(home):
        raise AlreadyRunning("The service is back from its update.")
    ready = threading.Event()
    leave = threading.Event()
    failures: list[EnsoError] = []

    async def main() -> None:
        while not leave.is_set():
            env = prepare(home, mode)
            restart = trio.CancelScope()
            if mode == "chat":
                env.wakeups.on(RestartRequested, partial(_restart_unless_sealed, env, restart))
            async with service(env):
                ready.set()
                with restart:
                    await trio.to_thread.run_sync(leave.wait, abandon_on_cancel=True)
                    await _wait_for_other_terminals(env)

    def host() -> None:
        try:
            trio.run(main)
        except EnsoError as error:
            failures.append(error)
        except OSError as error:
            failures.append(explain(error, home.root))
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


def _restart_unless_sealed(env: Env, restart: trio.CancelScope, _: RestartRequested) -> None:
    """Restart, unless an update asks for it: a service inside `enso chat` has the old code."""
    if not env.admission.is_sealed:
        restart.cancel()


async def _wait_for_other_terminals(env: Env) -> None:
    """Keep the service up while another `enso chat TEXT` is waiting on it for a reply."""
    await poll_until(lambda: not env.parts.chat.awaited, math.inf)


def prepare(home: Home, mode: Mode, *, debug: bool = False, echo: bool = False) -> Env:
    env = open_env(home, mode)
    settings = env.config.logging
    level = "DEBUG" if debug else settings.level
    start_logging(home, level, settings.max_bytes, settings.backups, echo=echo)
    export_secrets(home)
    return env
