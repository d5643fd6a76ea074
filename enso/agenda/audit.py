"""What the doctor says about calendars. It changes nothing."""

from datetime import tzinfo

import trio

from enso.agenda import cache, fetching
from enso.agenda.model import accounts
from enso.core.errors import EnsoError
from enso.core.findings import Finding
from enso.core.redact import redact
from enso.home.paths import Home

PATIENCE_SECONDS = 15


async def audit(home: Home, zone: tzinfo) -> list[Finding]:
    """Sign in to each account and read it, side by side."""
    found: dict[str, list[Finding]] = {name: [] for name in accounts(home).names()}

    async def examine(name: str) -> None:
        found[name] = await _examine(home, name, zone)

    async with trio.open_nursery() as nursery:
        for name in found:
            nursery.start_soon(examine, name)
    return [finding for each in found.values() for finding in each]


async def _examine(home: Home, name: str, zone: tzinfo) -> list[Finding]:
    try:
        account = accounts(home).get(name)
        earlier = cache.load(home, name)
        with trio.move_on_after(PATIENCE_SECONDS):
            copy = await fetching.read(name, account, zone, cache.kept_span(zone), earlier)
            fix = "Correct it in your calendar app."
            warnings = [Finding("warning", "calendar", x, fix) for x in copy.agenda.warnings]
            return warnings or [Finding("ok", "calendar", f"{name} can be read")]
        raise EnsoError(fetching.TOO_SLOW)
    except EnsoError as error:
        problem = redact(f"The calendar {name} cannot be read. {error.message}")
        fix = error.hint or f"Check the network, or run: enso calendar add {name} --url URL"
        return [Finding("error", "calendar", problem, redact(fix))]
