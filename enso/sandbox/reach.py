"""Working out the policy of a run, from its own folders and its grants."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from attrs import Factory, frozen

from enso.config.model import Config
from enso.core.folders import is_inside, resolved
from enso.home.paths import Home
from enso.sandbox import checkouts, machine
from enso.sandbox.policy import Access, Openings, Policy, upwards

_NOT_FILES = (Path("/proc"), Path("/dev"), Path("/run"), Path("/tmp"))
_HOME_CONTEXT = ("AGENTS.md", "CLAUDE.md", "skills", ".claude", ".agents")
# CLIs look for instructions as far up as the folder that has these.
_HOME_MARKERS = (".git/HEAD", ".git/config", ".git/refs", ".bundles.json")


@frozen
class Reach:
    """What a run is given. The first of its `folders` is its working directory."""

    workspace: str
    folders: Sequence[Path]
    openings: Openings = Openings()
    settings: Sequence[str] = ()  # What CLIs would load from a folder, and so must not be written.
    litter: Sequence[str] = ()  # The placeholders that CLIs' own sandboxes make in a folder.
    more: Mapping[Path, Access] = Factory(dict)  # What the program itself needs.
    # The same for sandboxes that follow one another in one session, and for no other.
    series: str = ""


def cache_of(home: Home, workspace: str) -> Path:
    return home.cache / "sandbox" / workspace


def policy_for(home: Home, config: Config, reach: Reach, environ: Mapping[str, str]) -> Policy:
    """The policy as the machine is now. This looks at many files, and blocks."""
    private = [machine.user_home(environ), resolved(home.root)]
    # The wrapper shows a hidden folder as an empty one, and Git knows no repository without this.
    history = home.root / ".git/objects"
    policy = Policy(dict.fromkeys([*private, history], "hidden"), reach.openings.hosts)
    writable = [*reach.folders, cache_of(home, reach.workspace)]
    editable = [home.workspaces, *writable, *reach.openings.writes]
    public = [*machine.readable(environ), *_home_context(home, config, reach.workspace)]
    public = [x for x in dict.fromkeys(public) if os.path.exists(x) and not _holds_any(x, private)]
    reads = [*public, *_around(reach.openings.reads, home.root)]
    written = set(map(resolved, [*writable, *reach.openings.writes]))
    reads = [path for path in reads if written.isdisjoint(upwards(resolved(path)))]
    policy = _opening(policy, reads, "read", editable)
    policy = _opening(policy, _around(reach.openings.writes, home.root), "write", editable)
    policy = policy.adding(dict.fromkeys(map(resolved, writable), "write"))
    for folder in map(resolved, reach.folders):
        policy = policy.adding(checkouts.paths_of(folder))
        policy = _protecting(policy, [folder / name for name in reach.settings], reach.openings)
    needed = [path for path, access in reach.more.items() if access == "read"]
    policy = policy.adding({path: each for path, each in reach.more.items() if each != "read"})
    needed = [path for path in needed if not _holds_any(path, private)]
    # A program that lies in the run's own folders stays as editable as the rest of them.
    return _opening(policy, [x for x in needed if not is_inside(x, editable)], "read", editable)


def _home_context(home: Home, config: Config, workspace: str) -> Iterator[Path]:
    yield home.bin
    yield from (home.root / name for name in (*_HOME_CONTEXT, *_HOME_MARKERS))
    yield from (path for path in home.skills.glob("*") if path.is_symlink())
    if not config.is_for_guests(workspace):
        yield home.knowledge


def _holds_any(path: Path, private: list[Path]) -> bool:
    """Whether opening this would open a whole home, as `~` on the PATH would."""
    target = resolved(path)
    return any(folder.is_relative_to(target) for folder in private)


def _around(paths: Iterable[Path], home: Path) -> Iterator[Path]:
    """The paths, but in place of one that holds Enso's home, all else that it holds."""
    for path in paths:
        if not is_inside(home, [path]):
            yield path
        elif resolved(path) != resolved(home):
            inside = (each for each in resolved(path).glob("*") if not each.is_symlink())
            yield from _around((x for x in inside if x not in _NOT_FILES), home)


def _opening(
    policy: Policy, paths: Iterable[Path], access: Access, editable: Sequence[Path]
) -> Policy:
    """Add those of the paths that exist, under their own names and where their links lead.

    A link that an agent could have made is not followed, or it could choose what is opened.
    """
    for path in paths:
        if not path.is_absolute() or not os.path.exists(path):
            continue
        target = resolved(path)
        if target != path and not set(path.parents).isdisjoint(editable):
            continue
        if policy.access_to(target) != access:
            policy = policy.adding({target: access})
        # A link inside what is open is there already, and nothing can be mounted on it.
        if path != target and policy.access_around(path) == "hidden":
            policy = policy.adding({path: access})
    return policy


def _protecting(policy: Policy, paths: list[Path], openings: Openings) -> Policy:
    """Make these read-only, unless a grant names one itself. A link opens nothing by this."""
    targets = [resolved(path) for path in paths if path not in openings.writes]
    writable = [path for path in targets if policy.access_to(path) == "write"]
    return policy.adding(dict.fromkeys(writable, "read"))
