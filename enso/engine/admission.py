"""The gate that pauses new work during an update, and the count of work already accepted.

The gate is runtime/maintenance.json. While it is merely closed, accepted work runs on and
messages are still stored. Once it is sealed, nothing but the updater may touch the home.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from enso.core.files import write_atomic
from enso.home.paths import Home


class Admission:
    def __init__(self, home: Home) -> None:
        self._gate = home.maintenance
        # Held shared by each command that works without the service: that is how they are counted.
        self.commands_lock = home.runtime / "commands.lock"
        self.accepted: list[str] = []

    @property
    def is_open(self) -> bool:
        """While it is closed, start no turn, run, beat or task; a tick follows its opening."""
        return not self._gate.exists()

    @property
    def is_sealed(self) -> bool:
        try:
            return bool(json.loads(self._gate.read_bytes())["sealed"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return False

    def close(self, operation: str, *, seal: bool = False) -> None:
        write_atomic(self._gate, json.dumps({"operation": operation, "sealed": seal}), 0o600)

    def open(self) -> None:
        self._gate.unlink(missing_ok=True)

    @contextmanager
    def working(self, label: str) -> Iterator[None]:
        """Count as accepted work. Enter it straight after testing `is_open`, with no await."""
        self.accepted.append(label)
        try:
            yield
        finally:
            self.accepted.remove(label)
