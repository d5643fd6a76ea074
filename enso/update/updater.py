"""An update, step by step, and how to end one from wherever it stopped.

Each step is journalled once it is complete. `verified` is the point of no return: before it,
ending means going back, and after it, going on. Between `drained` and the opening of the gate
nothing accepts a message or a command, so going back loses nothing.
"""

import os
import shutil
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

import trio
from attrs import evolve

from enso.core import client, lineage, processes
from enso.core.errors import EnsoError
from enso.core.locks import locked, waiting_for
from enso.core.redact import redact
from enso.core.times import now
from enso.engine.admission import Admission
from enso.install.detached import last_words
from enso.install.managers import manager_for
from enso.install.model import State, Step, Update, trial_passed
from enso.install.runtime import Runtime
from enso.install.units import VIEWER, own_unit
from enso.update import feed, snapshot
from enso.update.staging import stage

STOP_SECONDS = 90
TRIAL_SECONDS = 900  # Room for migrating a large database on a small machine.
KEPT_OPERATIONS = 2
CHAT_IS_OPEN = "An `enso chat` is open with no service behind it. Close it first."


class Busy(EnsoError):
    """The work that the service had accepted did not end in time."""


class Updater:
    def __init__(self, runtime: Runtime, update: Update) -> None:
        self.runtime = runtime
        self.home = runtime.home
        self.gate = Admission(runtime.home)
        self.folder = runtime.operations / update.id
        self.update = runtime.record(evolve(update, helper=lineage.myself()))

    async def run(self) -> None:
        try:
            await self._advance()
        except Busy as error:
            await self.end(str(error), "deferred")
        except Exception as error:
            await self.end(str(error) if isinstance(error, EnsoError | OSError) else repr(error))
        else:
            await self.end("")

    async def _advance(self) -> None:
        before = self.update.before
        after = self.update.after
        manifest = await feed.read_manifest(str(self.folder / feed.MANIFEST))
        await stage(self.runtime, manifest, after, self.folder / "downloads")
        self.done("staged")
        self.runtime.point(self.runtime.previous, before.release)
        self.gate.close(self.update.id)
        self.done("closed")
        await self._drain()
        async with self._service_stopped():
            self.done("drained")
            snapshot.take(self.home, self.folder / "backup")
        self.done("snapshot")
        self.runtime.select(after)
        self.done("switched")
        await self._try_out()
        self.done("verified")

    def done(self, step: Step) -> None:
        self.update = self.runtime.record(evolve(self.update, steps=[*self.update.steps, step]))

    async def end(self, reason: str, harmless: State = "refused") -> None:
        """Finish or roll back, so that code and data are of one release, then admit work."""
        if self.update.state == "running":
            state = harmless
            if "verified" in self.update.steps:
                state = "succeeded"
                reason = ""
            elif "snapshot" in self.update.steps:
                await self._go_back()
                state = "rolled_back"
            else:  # Half a snapshot is of no use, and may be what filled the disk.
                shutil.rmtree(self.folder / "backup", ignore_errors=True)
            ended = evolve(self.update, state=state, reason=redact(reason), ended_at=now())
            self.update = self.runtime.record(ended)
        self.gate.open()
        await self._tidy()

    async def _drain(self) -> None:
        """Wait for accepted work to end, then seal the gate before any more can be accepted."""
        busy = ["a command"]
        with trio.move_on_after(self.update.patience + 2):  # The service looks once a second.
            while True:
                with locked(self.gate.commands_lock) as no_commands:
                    busy = self._accepted() + ([] if no_commands else ["a command"])
                    if not busy:
                        return self.gate.close(self.update.id, seal=True)
                await trio.sleep(0.1)
        raise Busy(f"Enso was still busy: {', '.join(busy)}.", hint="Try again later.")

    def _accepted(self) -> list[str]:
        daemon = self.runtime.daemon()
        if not daemon:
            return []
        if daemon.mode == "chat":
            raise Busy(CHAT_IS_OPEN)
        if daemon.admitting or daemon.mode != "serve":
            return daemon.accepted or ["the service"]
        return daemon.accepted

    @asynccontextmanager
    async def _service_stopped(self) -> AsyncIterator[None]:
        """Wait for the service to see the seal, stop its tree and let go of its lock."""
        async with AsyncExitStack() as held:
            with trio.move_on_after(STOP_SECONDS) as wait:
                for lock in (self.home.root, self.home.service_lock):
                    await held.enter_async_context(waiting_for(lock))
            if wait.cancelled_caught:
                raise Busy(f"The service did not stop within {STOP_SECONDS} seconds.")
            yield

    async def _try_out(self) -> None:
        """Have the new release migrate the database and start its tree, with no way to reach it."""
        python = self.runtime.python(self.update.after.release)
        argv = [str(python), "-I", "-m", "enso", "serve", "--trial"]
        env = os.environ | {"ENSO_HOME": str(self.home.root)}
        done = await processes.run(argv, cwd=self.folder, env=env, timeout=TRIAL_SECONDS)
        has_passed = trial_passed(self.update.after.version) in done.stdout  # Empty files exit 0.
        if not (done.ok and has_passed):
            (self.folder / "trial.log").write_text(done.stdout + done.stderr)
            raise EnsoError(f"It did not start: {last_words(done)}")

    async def _go_back(self) -> None:
        # A trial may have outlived the helper that started it.
        await processes.end_all(partial(lineage.orphans, str(self.home.root)))
        async with self._service_stopped():
            snapshot.put_back(self.home, self.folder / "backup", self.folder / "failed")
            self.runtime.select(self.update.before)

    async def _tidy(self) -> None:
        with suppress(client.NoService, EnsoError):  # If the gate never closed, no tick is due.
            client.send(self.home.socket, client.request_for("upkeep.updates.nudge", {}))
        with suppress(EnsoError):
            viewer = manager_for(VIEWER)
            if (
                "drained" in self.update.steps
                and own_unit(viewer, self.home)
                and await viewer.pid()
            ):
                await viewer.restart()
        spare = sorted(self.runtime.operations.iterdir())[:-KEPT_OPERATIONS]
        if self.update.state == "succeeded":  # Otherwise a staged release makes a retry quick.
            kept = (self.update.before.release, self.update.after.release)
            spare += (path for path in self.runtime.releases.iterdir() if path.name not in kept)
        for path in spare:
            shutil.rmtree(path, ignore_errors=True)


async def apply(runtime: Runtime, id: str) -> None:
    """Carry out the update that `enso update apply` has recorded."""
    with locked(runtime.update_lock, wait=True):
        update = runtime.last_update()
        if update and update.id == id and update.state == "running" and not update.steps:
            await Updater(runtime, update).run()


async def recover(runtime: Runtime) -> None:
    """End an update whose helper died."""
    with locked(runtime.update_lock, wait=True):
        update = runtime.abandoned()
        if update:
            await Updater(runtime, update).end("Its helper was interrupted.")
