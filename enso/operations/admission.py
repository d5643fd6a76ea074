"""The gate that pauses new work during an update, and the count of work already accepted."""

from collections.abc import Iterator
from contextlib import contextmanager

from enso.home.paths import Home


class Admission:
    def __init__(self, home: Home) -> None:
        self._home = home
        self.accepted: list[str] = []

    @property
    def is_open(self) -> bool:
        """While it is closed, start no turn, run, beat or task; a tick follows its opening."""
        return not self._home.maintenance.exists()

    @contextmanager
    def working(self, label: str) -> Iterator[None]:
        """Count as accepted work. Enter it straight after testing `is_open`, with no await."""
        self.accepted.append(label)
        try:
            yield
        finally:
            self.accepted.remove(label)
