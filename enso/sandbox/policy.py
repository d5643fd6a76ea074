"""The one value that says what a sandbox holds. The wrapper and each provider translate it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from attrs import evolve, frozen

from enso.core.folders import resolved

Access = Literal["write", "read", "hidden"]
ANY_HOST = "*"


@frozen
class Openings:
    """What grants add to a sandbox."""

    reads: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()
    hosts: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()


@frozen
class Policy:
    """Of the paths that hold a file, the deepest decides. A file that none holds is hidden."""

    paths: Mapping[Path, Access]
    hosts: tuple[str, ...] = ()

    def adding(self, paths: Mapping[Path, Access]) -> "Policy":
        return evolve(self, paths={**self.paths, **paths})

    def with_access(self, access: Access) -> list[Path]:
        return [path for path, each in self.paths.items() if each == access]

    def outermost_first(self) -> list[tuple[Path, Access]]:
        return sorted(self.paths.items(), key=lambda entry: len(entry[0].parts))

    def access_to(self, path: Path) -> Access:
        """What holds for the file that this path leads to."""
        return self._first_rule_on(upwards(resolved(path)))

    def access_around(self, path: Path) -> Access:
        """What would hold for one of the policy's own paths, if it were not listed."""
        return self._first_rule_on(iter(path.parents))

    def allows(self, path: Path, access: Access) -> bool:
        """Whether a tool may have this access to the path, and to all that lies below it."""
        enough = {"write", access}
        target = resolved(path)
        below = [each for inner, each in self.paths.items() if target in inner.parents]
        return enough.issuperset([self.access_to(target), *below])

    @property
    def protected(self) -> list[Path]:
        """The paths that are read-only in the midst of what can be written."""
        return [path for path in self.with_access("read") if self.access_around(path) == "write"]

    def _first_rule_on(self, paths: Iterator[Path]) -> Access:
        return next((self.paths[path] for path in paths if path in self.paths), "hidden")


def upwards(path: Path) -> Iterator[Path]:
    yield path
    yield from path.parents
