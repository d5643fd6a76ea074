"""Keeping what a command does to notes, and finding a note's earlier versions."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path

import apsw
from attrs import frozen

from enso.core.folders import entries_below
from enso.engine import Env
from enso.engine.callers import Change, own_folders
from enso.history import reports, store
from enso.history.keeping import doer_of
from enso.history.model import MAX_KEPT, Doer
from enso.history.snapshots import MAX_FOLDER, Area
from enso.history.versions import Version, escaped, type_of
from enso.history.watch import watching
from enso.home.paths import Home
from enso.knowledge.roots import SHARED, Root


@frozen
class Earlier:
    """A version of a note, which was replaced or deleted `at` that time `by` some work."""

    version: int
    at: datetime
    by: str
    size: int
    hash: str


def area_of(home: Home, root: Root, path: str = "") -> Area:
    """A workspace's notes start from the workspace, as they do when a turn changes them."""
    if root.name == SHARED:
        return Area.at(home, root.path, *filter(None, [path]))
    return Area.at(home, root.path.parent, str(Path(root.path.name, path)))


@asynccontextmanager
async def keeping(
    env: Env, places: list[tuple[Root, str]], *, is_large: bool = False
) -> AsyncIterator[None]:
    """Keep what the block changes at these paths, where an empty one is the whole root.

    The owner's own edits are kept too, as versions of a note, unless the work `is_large`.
    """
    doer = await doer_of(env)
    if doer is None and is_large:
        yield
        return
    # A turn watches all of its own workspace anyway.
    watched = own_folders(env.home, env.caller.variables) if env.caller.agent else []
    areas = [area_of(env.home, *place) for place in places if place[0].path.parent not in watched]
    async with watching(env, doer or Doer.once(env.caller.workspace, is_guarded=True), areas):
        yield


def first_new_part(root: Root, path: str) -> str:
    """The path, or else the first of its folders that would have to be made for it."""
    missing = [str(each) for each in Path(path).parents if not (root.path / each).exists()]
    return missing[-1].removesuffix(".") if missing else path


def too_large(verb: str, path: Path) -> list[Change]:
    """What an agent needs consent for if history could not keep a file or folder. This blocks."""
    sizes = [status.st_size for _, status in entries_below(path)]
    if path.is_file():
        sizes = [path.stat().st_size]
    if max(sizes, default=0) <= MAX_KEPT and sum(sizes) <= MAX_FOLDER:
        return []
    return [Change(f"{verb} {path}, which is too large to keep, so that this cannot be undone")]


def earlier_versions(db: apsw.Connection, home: Home, root: Root, path: str) -> list[Earlier]:
    """Newest first."""
    area = area_of(home, root, path)
    found = []
    for id, deed, edit in store.edits_to_file(db, escaped(area.root), escaped(area.only[0])):
        if edit.before and type_of(edit.before) == "file":
            version = Version.parse(edit.before)
            by = reports.doer_in_words(db, deed)
            found.append(Earlier(id, deed.at, by, version.size, version.ref))
    return found
