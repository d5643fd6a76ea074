"""What takes the space in a home, and how long it is kept, for `enso doctor`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import apsw
from attrs import asdict

from enso.config.model import Config
from enso.core.findings import Finding
from enso.core.folders import entries_below
from enso.core.text import count
from enso.home.paths import Home
from enso.store import scalar

MAX_ENTRIES = 200_000  # In one folder, so that a huge workspace does not hold up the report.
# By the start of a table's name. The first that fits counts, and the rest are the owner's tables.
_CONTENTS = {
    "memory": ("_enso_messages", "_enso_summaries", "_enso_citations", "_enso_rankings"),
    "turns": ("_enso_turns", "_enso_briefings", "_enso_known_sessions", "_enso_listings"),
    "sent messages": ("_enso_outbox", "_enso_buttons"),
    "runs and events": ("_enso_runs", "_enso_attempts", "_enso_job"),
    "beats": ("_enso_beat",),
    "tasks": ("_enso_task",),
    "usage": ("_enso_usage",),
    "other": ("_enso_", "sqlite_"),
}


def of_files(home: Home, set_aside: list[Path]) -> Iterator[Finding]:
    sizes: Counter[str] = Counter()
    uncounted = []
    for label, path in _parts(home, set_aside):
        size, is_whole = _size(path)
        sizes[label] += size
        if not is_whole:
            uncounted.append(str(path))
    message = f"Enso's files take {_breakdown(sizes)}"
    if uncounted:
        message += f". Only {MAX_ENTRIES:,} files were counted in {', '.join(uncounted)}"
    yield Finding("ok", "space", message)


def _parts(home: Home, set_aside: list[Path]) -> Iterator[tuple[str, Path]]:
    for path in home.root.iterdir():
        if path.name.startswith(home.db.name):
            yield home.db.name, path
        elif path.name.startswith(home.log.name):
            yield "logs", path
        elif path == home.workspaces:
            yield from _workspace_parts(home)
        elif path.is_dir() and not path.name.startswith("."):
            yield f"{path.name}/", path
        else:
            yield "other", path
    for path in set_aside:
        yield ".git/enso/set-aside/", path


def _workspace_parts(home: Home) -> Iterator[tuple[str, Path]]:
    for path in home.workspaces.glob("*/*"):
        if path.name == "uploads":
            yield "uploads", path
        else:
            yield "workspaces/ without uploads", path


def _size(path: Path) -> tuple[int, bool]:
    """The bytes at and below a path, and whether all of its files were counted."""
    with suppress(OSError):
        if path.is_symlink() or not path.is_dir():
            return path.lstat().st_size, True
    entries = entries_below(path)
    size = sum(status.st_size for _, status in islice(entries, MAX_ENTRIES))
    return size, next(entries, None) is None


def of_database(db: apsw.Connection) -> Iterator[Finding]:
    """This reads every page."""
    sql = """
        SELECT coalesce(tbl_name, name), sum(pgsize)
        FROM dbstat('main', 1) LEFT JOIN sqlite_schema USING (name) GROUP BY 1
    """
    sizes: Counter[str] = Counter()
    for table, size in db.execute(sql):
        fitting = (label for label, starts in _CONTENTS.items() if table.startswith(starts))
        sizes[next(fitting, "your tables")] += size
    free_pages = scalar(db, "PRAGMA freelist_count")
    sizes["free for reuse"] = free_pages * scalar(db, "PRAGMA page_size")
    yield Finding("ok", "space", f"enso.db holds {_breakdown(sizes)}")


def retention(config: Config) -> Iterable[Finding]:
    kinds = {
        "days": "Finished turns, sent messages, beat history and set-aside files",
        "uploads_days": "The files that people sent",
    }
    for key, days in asdict(config.retention).items():
        if days is None:
            fix = f"To let them expire: enso config set retention.{key} 90"
            yield Finding("ok", "space", f"{kinds[key]} are kept for ever", fix)
        else:
            yield Finding("ok", "space", f"{kinds[key]} are kept for {count(days, 'day')}")


def _breakdown(sizes: Counter[str]) -> str:
    """The total, and then its parts from the largest down. Those under a hundredth are left out."""
    total = sizes.total()
    parts = [f"{label} {_bytes(size)}" for label, size in sizes.most_common() if size > total / 100]
    return f"{_bytes(total)}: {', '.join(parts)}"


def _bytes(size: int) -> str:
    if size >= 10**9:
        return f"{size / 10**9:,.1f} GB"
    if size >= 10**6:
        return f"{size / 10**6:.1f} MB"
    return f"{size / 1000:.0f} KB"
