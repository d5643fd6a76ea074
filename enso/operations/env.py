"""What operations and actors work with."""

import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, TypeVar

from attrs import Factory, frozen

from enso.config.file import ConfigSource
from enso.config.model import Config
from enso.core.place import Origin
from enso.home.paths import Home
from enso.operations.admission import Admission
from enso.operations.slots import Slots
from enso.store import Database

T = TypeVar("T")

# serve: the lasting service. chat: one that lasts as long as an interactive `enso chat`.
# reply: one that answers a single terminal message. command: no service, just this operation.
Mode = Literal["serve", "chat", "reply", "command"]

_OF_ONE_RUN = (
    "ENSO_WORKSPACE",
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


@frozen
class Caller:
    """Who is acting, read from the ENSO_* variables of the calling process and nothing else."""

    variables: dict[str, str] = Factory(dict)

    def get(self, name: str) -> str | None:
        """The variable ENSO_<name>, unless it is unset or empty."""
        return self.variables.get(f"ENSO_{name}") or None

    @property
    def workspace(self) -> str:
        return self.get("WORKSPACE") or "default"

    @property
    def origin(self) -> Origin | None:
        return Origin.from_variables(self.variables)

    @property
    def turn_id(self) -> int | None:
        text = self.get("TURN_ID") or ""
        return int(text) if text.isdecimal() else None

    @property
    def name(self) -> str:
        """For timelines and the outbox: beat:REF, job:NAME, task:REF, chat:USER or operator."""
        for kind in ("BEAT", "JOB", "TASK"):
            if value := self.get(kind):
                return f"{kind.lower()}:{value}"
        return f"chat:{origin.user_id}" if (origin := self.origin) else "operator"

    @property
    def is_operator(self) -> bool:
        """True at a person's own terminal, false inside any turn, run or hook."""
        return self.name == "operator" and not self.get("RUN_ID") and not self.turn_id


async def _unheard(event: object) -> None:
    """Progress that nobody asked to see."""


@frozen
class Env:
    home: Home
    source: ConfigSource
    db: Database
    mode: Mode
    slots: Slots
    admission: Admission
    caller: Caller = Caller()
    emit: Callable[[object], Awaitable[None]] = _unheard  # Sends the caller a progress event.
    _parts: dict[type, Any] = Factory(dict)
    _listeners: dict[str, list[Callable[[str], object]]] = Factory(dict)

    @classmethod
    def open(cls, home: Home, mode: Mode, *, inline: bool = False) -> "Env":
        """An environment whose `db.node()` has yet to be run."""
        source = ConfigSource(home)
        slots = Slots(lambda: source.current().agent.max_parallel)
        return cls(home, source, Database(home.db, inline=inline), mode, slots, Admission(home))

    @property
    def config(self) -> Config:
        """The configuration as of now. Each use rereads the file, so keep it for a whole turn."""
        return self.source.current()

    @property
    def unattended(self) -> list[str]:
        """The warning for whoever schedules work, if no lasting service is there to do it."""
        if self.mode == "serve":
            return []
        fix = "enso service install (or: enso serve)" if self.home.config.exists() else "enso serve"
        return [f"No lasting Enso service is running, so this will not happen on time. Run: {fix}"]

    def changed(self, topic: str, key: str = "") -> None:
        """Wake whoever works on this, after committing the rows that say what to do.

        Without a service nobody listens, and the next start finds the rows. The clock sends
        "tick" at start, each minute, and when the admission gate opens.
        """
        for listener in self._listeners.get(topic, ()):
            listener(key)

    def on(self, topic: str, listener: Callable[[str], object]) -> None:
        """Listen for `changed`. A listener must not block; it wakes an actor."""
        self._listeners.setdefault(topic, []).append(listener)

    def provide(self, part: T) -> T:
        """Let operations find a live part of the service by its class."""
        self._parts[type(part)] = part
        return part

    def part(self, cls: type[T]) -> T | None:
        found: T | None = self._parts.get(cls)
        return found

    def child_env(self, workspace: str, variables: Mapping[str, str]) -> dict[str, str]:
        """The environment of any process Enso starts. It never inherits another run's identity."""
        env = {k: v for k, v in os.environ.items() if not k.startswith(_OF_ONE_RUN)}
        path = f"{self.home.bin}{os.pathsep}{env.get('PATH', os.defpath)}"
        ours = {"ENSO_HOME": str(self.home.root), "ENSO_WORKSPACE": workspace, "PATH": path}
        return env | ours | {name: value.replace("\0", "") for name, value in variables.items()}
