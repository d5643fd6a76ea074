"""What outlives a request: the configuration last seen, known secrets and the doctor's report."""

import json
import logging
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import trio

from enso.config.file import UNCONFIGURED
from enso.config.model import Config
from enso.core import client
from enso.core.errors import EnsoError
from enso.core.findings import Finding
from enso.core.processes import lines
from enso.core.times import now
from enso.home.paths import Home
from enso.home.secrets import export_secrets
from enso.knowledge.library import Index
from enso.settings.format import config_source
from enso.upkeep.doctor import examine
from enso.wiring import open_env

SERVICE_SECONDS = 2.0
CHECKUP_KEEPS = timedelta(seconds=10)
CHECKUP_SECONDS = 20.0
VISITOR_WAITS_SECONDS = 2.0
log = logging.getLogger(__name__)


class Site:
    def __init__(self, home: Home, nursery: trio.Nursery) -> None:
        self.home = home
        self.checkup = HealthReport(home, nursery)
        self.knowledge = Index(home)
        self._source = config_source(home)
        self._secrets: object = None

    def config(self) -> tuple[Config, EnsoError | None]:
        """The last valid configuration, and what is wrong with the file now."""
        try:
            return self._source.current(), self._source.problem
        except EnsoError as problem:
            return UNCONFIGURED, problem

    def learn_secrets(self) -> None:
        """Read the secrets again, so that a new one is redacted from the very next request."""
        files = sorted(path for path in self.home.secrets.glob("*") if path.is_file())
        stamps = [(path, path.stat().st_mtime_ns) for path in files]
        if stamps != self._secrets:
            self._secrets = stamps
            export_secrets(self.home)

    async def service_status(self) -> dict[str, Any]:
        try:
            with trio.move_on_after(SERVICE_SECONDS):
                return dict(await _ask_service(self.home, "service.status"))
        except (FileNotFoundError, ConnectionRefusedError):
            return {"running": False, "problems": []}
        except (OSError, EnsoError, trio.BrokenResourceError) as error:
            return {"running": False, "problems": [f"Cannot ask the service: {error}"]}
        return {"running": False, "problems": ["The service is there but does not answer."]}


async def _ask_service(home: Home, operation: str, **args: object) -> Any:
    """Call an operation of the running service, but not by the usual door, which may write."""
    request = json.dumps(client.request_for(operation, args)).encode() + b"\n"
    with client.address(home.socket) as name:
        async with await trio.open_unix_socket(name) as stream:
            await stream.send_all(request)
            async for line in lines(stream):
                return client.result_of(json.loads(line))
    raise EnsoError("It gave no answer.")


class HealthReport:
    """The doctor's last report, which a page shows while the slow next one is being made."""

    def __init__(self, home: Home, nursery: trio.Nursery) -> None:
        self.findings: list[Finding] = []
        self.at: datetime | None = None
        self._home = home
        self._nursery = nursery
        self._underway = False
        self._has_report = trio.Event()

    async def renew(self) -> None:
        if not self._underway and (self.at is None or now() - self.at > CHECKUP_KEEPS):
            self._underway = True
            self._has_report = trio.Event()
            self._nursery.start_soon(self._examine)
        with trio.move_on_after(VISITOR_WAITS_SECONDS):
            await self._has_report.wait()

    async def _examine(self) -> None:
        try:
            self.findings = await self._findings()
        except Exception as error:
            log.exception("The doctor failed")
            self.findings = [Finding("error", "doctor", repr(error), "Run: enso doctor")]
        self.at = now()
        self._underway = False
        self._has_report.set()

    async def _findings(self) -> list[Finding]:
        """Ask the service, which alone knows how its platforms are, or else look from here."""
        unanswered = suppress(OSError, EnsoError, trio.BrokenResourceError)
        with trio.move_on_after(CHECKUP_SECONDS), unanswered:
            report = await _ask_service(self._home, "upkeep.doctor.run", quick=True)
            return [Finding(**each) for each in report["findings"]]
        return await examine(open_env(self._home, "command"), quick=True)
