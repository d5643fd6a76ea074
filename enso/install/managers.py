"""The operating system's service manager, as far as one user's unit goes."""

import getpass
import os
import re
import sys
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from xml.parsers.expat import ExpatError

import trio
from attrs import frozen

from enso.core import processes
from enso.core.errors import EnsoError
from enso.core.files import read_text, write_atomic
from enso.core.redact import redact
from enso.core.text import one_line
from enso.install import unitfiles
from enso.install.detached import last_words
from enso.install.unitfiles import STOP_SECONDS, Unit

LINGER = "loginctl enable-linger"


@frozen
class Standing:
    """What a manager knows of a unit."""

    pid: int | None = None
    is_between_tries: bool = False  # Its process has ended, and will be started again.
    restarts: int = 0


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

    async def pid(self) -> int | None:
        return (await self.standing()).pid

    def delete(self) -> None:
        """Delete the unit's files, without telling the manager."""
        self.path.unlink(missing_ok=True)

    async def remove(self) -> None:
        await self.stop()
        self.delete()

    async def stops_at_logout(self) -> bool:
        """Whether the units end with the user's last login, though they could be made to stay."""
        return False

    async def outlast_logout(self) -> None:  # noqa: B027
        """Make the units stay, if the user may."""

    @abstractmethod
    def render(self, unit: Unit) -> str: ...

    @abstractmethod
    def parse(self, text: str) -> Unit: ...

    @abstractmethod
    async def enable(self) -> None:
        """Have the manager read the unit's file, and start the unit at each login."""

    @abstractmethod
    async def reload(self) -> None:
        """Have the manager start the unit from now on as its changed file says."""

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def stop(self) -> None:
        """Stop the unit, and return once its process has ended."""

    @abstractmethod
    async def standing(self) -> Standing: ...

    @abstractmethod
    async def last_error(self) -> str:
        """Return what the unit's process said as it last ended, if that can be read."""

    def _environ(self) -> dict[str, str]:
        return dict(os.environ)

    async def _ask(self, *argv: str) -> str:
        patience = STOP_SECONDS + 30
        done = await processes.run(argv, cwd=Path("/"), env=self._environ(), timeout=patience)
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
        await self.reload()
        await self._do("enable")

    async def reload(self) -> None:
        await self._ask("systemctl", "--user", "daemon-reload")

    def delete(self) -> None:
        (self.path.parent / "default.target.wants" / self.path.name).unlink(missing_ok=True)
        super().delete()

    async def remove(self) -> None:
        await super().remove()
        await self.reload()

    async def start(self) -> None:
        await self._do("start")

    async def stop(self) -> None:
        await self._do("stop")

    async def restart(self) -> None:
        await self._do("restart")

    async def standing(self) -> Standing:
        shown = await self._do("show", "--property=MainPID,SubState,NRestarts")
        facts = dict(re.findall(r"(?m)^(\w+)=(.*)$", shown))
        return Standing(
            int(facts.get("MainPID", 0)) or None,
            facts.get("SubState", "").startswith("auto-restart"),
            int(facts.get("NRestarts", 0)),
        )

    async def last_error(self) -> str:
        own_lines = f"_SYSTEMD_USER_UNIT={self.path.name}"
        with suppress(EnsoError):
            return _error_in(await self._ask("journalctl", "--user", "-qn20", "-ocat", own_lines))
        return ""

    async def stops_at_logout(self) -> bool:
        try:
            shown = await self._ask("loginctl", "show-user", str(os.getuid()), "--property=Linger")
        except EnsoError as error:  # Any other failure means that no logind ends sessions here.
            return "not logged in or lingering" in error.message
        return "Linger=no" in shown

    async def outlast_logout(self) -> None:
        await self._ask(*LINGER.split(), "--no-ask-password", str(os.getuid()))
        # After `su`, the user has had no manager until now.
        for _ in range(60):
            with suppress(EnsoError):
                await self.reload()
                break
            await trio.sleep(0.5)

    def _environ(self) -> dict[str, str]:
        """Lead to this user's manager. After `su` or `sudo`, and in cron, the variables do not."""
        environ = super()._environ()
        folder = f"/run/user/{os.getuid()}"
        if os.path.isdir(folder) and environ.get("XDG_RUNTIME_DIR") != folder:
            environ["XDG_RUNTIME_DIR"] = folder
            environ.pop("DBUS_SESSION_BUS_ADDRESS", None)
        return environ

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

    async def reload(self) -> None:
        if await self._loaded() is not None:  # It reads an agent's file only as it loads it.
            await self.restart()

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

    async def standing(self) -> Standing:
        printed = await self._loaded() or ""
        found = re.search(r"(?m)^\s*pid = (\d+)", printed)
        if found:
            return Standing(int(found[1]))
        return Standing(is_between_tries=bool(re.search(r"last exit code = \d", printed)))

    async def last_error(self) -> str:
        unit = self.read()
        with suppress(OSError):
            if unit:
                output = Path(unitfiles.launchd_output(unit)).read_bytes()
                return _error_in(output[-4096:].decode(errors="replace"))
        return ""

    async def _loaded(self) -> str | None:
        try:
            return await self._ask("launchctl", "print", self._target)
        except EnsoError:
            return None


def _error_in(output: str) -> str:
    """Return Enso's last error with its hint or, as after a traceback, the last line."""
    _, marker, error = output.rpartition("Error: ")
    if marker and f"\n{output}".endswith(f"\n{marker}{error}"):
        return one_line(redact(error), 600)
    return one_line(redact(output.strip().rpartition("\n")[2]), 600)


def linger_advice() -> str:
    return f"Run: {LINGER}. If that is refused, run: sudo {LINGER} {getpass.getuser()}"


def manager_for(name: str) -> Manager:
    if sys.platform == "darwin":
        return Launchd(name)
    return Systemd(name)
