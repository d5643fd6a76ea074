"""What operations and actors work with."""

import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Literal

from attrs import Factory, frozen

from enso.config.file import ConfigSource
from enso.config.model import Config
from enso.core.times import Clock
from enso.engine.admission import Admission
from enso.engine.callers import Caller, RunningAgents
from enso.engine.parts import Parts
from enso.engine.slots import Slots
from enso.home.paths import Home
from enso.store import Database
from enso.store.wakeups import Wakeups

# serve: the lasting service. chat: one that lasts as long as an interactive `enso chat`.
# reply: one that answers a single terminal message. command: no service, just this operation.
Mode = Literal["serve", "chat", "reply", "command"]

_OF_ONE_RUN = (
    "ENSO_DOOR",
    "ENSO_WORKSPACE",
    "ENSO_REPOSITORY",
    "ENSO_ORIGIN_",
    "ENSO_TURN_",
    "ENSO_JOB",
    "ENSO_RUN_",
    "ENSO_TASK",
    "ENSO_BEAT",
    "ENSO_EVENT_",
    "ENSO_FROM_STAGE",
    "ENSO_TO_STAGE",
)


async def _unheard(event: object) -> None:
    """Drop a progress event, for a caller that did not ask for any."""


@frozen
class Env:
    home: Home
    source: ConfigSource
    db: Database
    mode: Mode
    slots: Slots
    admission: Admission
    parts: Parts
    agents: RunningAgents = Factory(RunningAgents)
    caller: Caller = Caller()
    emit: Callable[[object], Awaitable[None]] = _unheard  # Sends the caller a progress event.
    _scripts: Slots = Factory(
        lambda env: Slots(lambda: env.config.agent.max_parallel), takes_self=True
    )

    @property
    def clock(self) -> Clock:
        return self.db.clock

    @property
    def wakeups(self) -> Wakeups:
        return self.db.wakeups

    @property
    def config(self) -> Config:
        """The configuration as of now. It may change at any time, so keep it for a whole turn."""
        return self.source.current()

    @property
    def guest_workspace(self) -> str | None:
        """The caller's workspace, if that is one for guests and all that the caller may see."""
        if self.caller.agent is not None and self.config.is_for_guests(self.caller.workspace):
            return self.caller.workspace
        return None

    @property
    def unattended(self) -> list[str]:
        """The warning for whoever schedules work, if no lasting service is there to do it."""
        if self.mode == "serve":
            return []
        if self.home.config.exists():
            fix = "enso service install (or: enso serve)"
        else:
            fix = "enso serve"
        return [f"No lasting Enso service is running, so this will not happen on time. Run: {fix}"]

    def variable(self, name: str) -> str | None:
        """An ENSO_ variable as the caller has it, or else as this process does."""
        return self.caller.get(name.removeprefix("ENSO_")) or os.environ.get(name)

    def script_slot(self) -> AbstractAsyncContextManager[None]:
        """Wait for leave to run a gate or a hook. Scripts have slots apart from the providers'."""
        return self._scripts.hold(chat=True)  # As chat runs none, no slot is kept back for it.

    def child_env(self, workspace: str, variables: Mapping[str, str]) -> dict[str, str]:
        """The environment of any process Enso starts. It never inherits another run's identity."""
        env = {k: v for k, v in os.environ.items() if not k.startswith(_OF_ONE_RUN)}
        path = f"{self.home.bin}{os.pathsep}{env.get('PATH', os.defpath)}"
        ours = {"ENSO_HOME": str(self.home.root), "ENSO_WORKSPACE": workspace, "PATH": path}
        return env | ours | {name: value.replace("\0", "") for name, value in variables.items()}
