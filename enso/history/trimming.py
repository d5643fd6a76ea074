"""Keeping history within its age and its size."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

import trio
from attrs import frozen

from enso.core.locks import waiting_for
from enso.engine import Env
from enso.history import store
from enso.history.model import Edit
from enso.history.vault import Vault, read_json
from enso.history.versions import Version

DAYS = 30
MAX_BYTES = 2 * 1024**3


@frozen
class HistoryGrew:
    """The wake-up by which history is trimmed before the daily sweep comes round."""

    size: int


@frozen
class Holder:
    """A deed or a folder's baseline, either of which keeps contents in the vault."""

    at: datetime
    contents: dict[str, int]  # Their sizes, by their hashes.
    deed: int | None = None
    path: Path | None = None  # A baseline's.
    own_size: int = 0


def note_growth(env: Env, edits: Iterable[Edit]) -> None:
    states = (edit.after for edit in edits if edit.kind == "file" and edit.after)
    env.wakeups.send(HistoryGrew(sum(contents_of(states).values())))


def contents_of(states: Iterable[str]) -> dict[str, int]:
    versions = map(Version.parse, states)
    return {version.ref: version.size for version in versions if version.type == "file"}


async def trim(env: Env, oldest: datetime | None, max_bytes: int = MAX_BYTES) -> None:
    """Let go of what is older than `oldest`, and then of the oldest until the rest fits."""
    vault = Vault(env.home)
    async with waiting_for(vault.lock):
        # Watches come first, since one that ends hands its contents on to a deed.
        needed = await trio.to_thread.run_sync(_watched, vault)
        holders = await trio.to_thread.run_sync(list, baselines(vault))
        for id, at, size, states in await env.db.read(store.holdings):
            holders.append(Holder(at, contents_of(states), deed=id, own_size=size))
        total = sum(needed.values())
        going = []
        for holder in sorted(holders, key=lambda each: each.at, reverse=True):
            new = holder.contents.keys() - needed.keys()
            total += holder.own_size + sum(holder.contents[digest] for digest in new)
            if total > max_bytes or (oldest is not None and holder.at < oldest):
                going.append(holder)
            else:
                needed |= holder.contents
        if going:
            await env.db.write(store.remove, [each.deed for each in going if each.deed])
        await trio.to_thread.run_sync(_remove, vault, going, needed)


def baselines(vault: Vault) -> Iterator[Holder]:
    for path in vault.baselines.glob("*"):
        states = (version for version, _ in (read_json(path) or {}).values())
        at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
        yield Holder(at, contents_of(states), path=path)


def _watched(vault: Vault) -> dict[str, int]:
    needed: dict[str, int] = {}
    for path in vault.watches.glob("*"):
        for _, snapshot in (read_json(path) or {}).get("before", ()):
            needed |= contents_of(snapshot.values())
    return needed


def _remove(vault: Vault, going: list[Holder], needed: dict[str, int]) -> None:
    for holder in going:
        if holder.path is not None:
            holder.path.unlink()
    for digest in set(vault.digests()) - needed.keys():
        vault.remove(digest)
