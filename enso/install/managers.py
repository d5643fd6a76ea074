"""The operating system's service manager, as far as one user's unit goes."""

import getpass
import os
import re
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from xml.parsers.expat import ExpatError

import trio

from enso.core import processes
from enso.core.errors import EnsoError
from enso.core.files import read_text, write_atomic
from enso.install import unitfiles
from enso.install.detached import last_words
from enso.install.unitfiles import STOP_SECONDS, Unit


class Manager(ABC):
    """What Enso needs from a service manager. Each operating system has a subclass."""

    title: str
    path: Path

    def __init__(self, name: str) -> None:
        self.name = name

    def read(self) -> Unit | None:
        try:
            if self.path.exists():
                return self.parse(read_text(self.path))
            return None
        except (ValueError, ExpatError):
            raise EnsoError(
                f"{self.path} is damaged.", hint="Delete it, then run: enso service install"
            ) from None

    def write(self, unit: Unit) -> None:
        write_atomic(self.path, self.render(unit))

    async def restart(self) -> None:
        await self.stop()
        await self.start()

    def advice(self) -> list[str]:
        return []

    @abstractmethod
    def render(self, unit: Unit) -> str: ...

    @abstractmethod
    def parse(self, text: str) -> Unit: ...

    @abstractmethod
    async def enable(self) -> None:
        """Have the manager read the unit's file, and start the unit at each login."""

    @abstractmethod
    async def remove(self) -> None: ...

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def stop(self) -> None:
        """Stop the unit, and return once its process has ended."""

    @abstractmethod
    async def pid(self) -> int | None: ...

    async def _ask(self, *argv: str) -> str:
        done = await processes.run(argv, cwd=Path("/"), env=os.environ, timeout=STOP_SECONDS + 30)
        if not done.ok:
            raise EnsoError(
                f"`{' '.join(argv)}` failed: {last_words(done)}",
                hint=f"Where {self.title} has no session for you, run `enso serve` yourself.",
            )
        return done.stdout


class Systemd(Manager):
    title = "systemd"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.path = settings / "systemd" / "user" / f"{name}.service"

    def render(self, unit: Unit) -> str:
        return unitfiles.systemd_text(unit)

    def parse(self, text: str) -> Unit:
        return unitfiles.read_systemd(self.name, text)

    async def enable(self) -> None:
        await self._ask("systemctl", "--user", "daemon-reload")
        await self._do("enable")

    async def remove(self) -> None:
        try:
            await self.stop()
            await self._do("disable")
        finally:
            self.path.unlink(missing_ok=True)
        await self._ask("systemctl", "--user", "daemon-reload")

    async def start(self) -> None:
        await self._do("start")

    async def stop(self) -> None:
        await self._do("stop")

    async def restart(self) -> None:
        await self._do("restart")

    async def pid(self) -> int | None:
        found = re.search(r"MainPID=([1-9]\d*)", await self._do("show", "--property=MainPID"))
        return int(found[1]) if found else None

    def advice(self) -> list[str]:
        if Path("/var/lib/systemd/linger", getpass.getuser()).exists():
            return []
        return ["To keep it running while you are logged out: loginctl enable-linger"]

    async def _do(self, verb: str, *options: str) -> str:
        return await self._ask("systemctl", "--user", verb, self.path.name, *options)


class Launchd(Manager):
    """macOS's manager. It restarts a loaded agent, so stopping one means unloading it."""

    title = "launchd"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        label = unitfiles.launchd_label(name)
        self.path = Path.home() / "Library" / "LaunchAgents" / f"{label}.plist"
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{label}"

    def render(self, unit: Unit) -> str:
        return unitfiles.launchd_text(unit)

    def parse(self, text: str) -> Unit:
        return unitfiles.read_launchd(self.name, text)

    async def enable(self) -> None:
        await self._ask("launchctl", "enable", self._target)

    async def remove(self) -> None:
        try:
            await self.stop()
        finally:
            self.path.unlink(missing_ok=True)

    async def start(self) -> None:
        if await self._loaded() is None:
            await self._ask("launchctl", "bootstrap", self._domain, str(self.path))

    async def stop(self) -> None:
        if await self._loaded() is None:
            return
        await self._ask("launchctl", "bootout", self._target)
        with trio.move_on_after(STOP_SECONDS):  # bootout may return before the process has gone.
            while await self._loaded() is not None:  # noqa: ASYNC110
                await trio.sleep(0.2)

    async def pid(self) -> int | None:
        found = re.search(r"(?m)^\s*pid = (\d+)", await self._loaded() or "")
        return int(found[1]) if found else None

    async def _loaded(self) -> str | None:
        try:
            return await self._ask("launchctl", "print", self._target)
        except EnsoError:
            return None


def manager_for(name: str) -> Manager:
    if sys.platform == "darwin":
        return Launchd(name)
    return Systemd(name)
