"""The doctor's checks of enso.db, and of the messages that are parked in it."""

import os
from collections.abc import Iterator
from contextlib import closing

import apsw

from enso.core import disk
from enso.core.errors import EnsoError
from enso.core.findings import Finding
from enso.core.text import count, one_line
from enso.home.paths import Home
from enso.outbox import store as outbox
from enso.store import theirs
from enso.store.failures import FAILURES, RESTORE, StorageError
from enso.store.schema import blank, migrations, open_reader
from enso.upkeep import store

SHOWN_PARKED = 10


def soundness(home: Home, trouble: str | None, quick: bool) -> Iterator[Finding]:
    if trouble:
        fix = "Enso carries on by itself once that is put right."
        yield Finding("error", "database", trouble, fix)
    if not home.db.exists():
        return
    is_disk_sound = disk.obstacle_to_writing(home.root) is None
    if is_disk_sound and not os.access(home.db, os.W_OK):
        yield Finding("error", "database", "enso.db is read-only", "Give it mode 600.")
    try:
        with closing(open_reader(home.db)) as db:
            damage = [] if quick else store.damage(db)
            if not damage:
                store.check_usable(db)
                yield from _set_aside(db)
    except FAILURES as error:
        raise StorageError(error, home.db) from None
    if damage:
        problem = f"enso.db is damaged: {one_line('; '.join(damage))}"
        yield Finding("error", "database", problem, RESTORE)
    elif not quick:
        yield Finding("ok", "database", "enso.db passes SQLite's integrity check")


def reader(home: Home) -> apsw.Connection:
    """Open the database or, if its rows cannot be read, a blank one, so that files are checked."""
    try:
        db = open_reader(home.db)
        if store.schema_version(db) == max(migrations()):
            return db
        db.close()
    except (apsw.Error, EnsoError):
        pass  # `soundness` has said why, unless there simply is none yet.
    return blank()


def _set_aside(db: apsw.Connection) -> Iterator[Finding]:
    table = theirs.SET_ASIDE
    if db.table_exists("main", table):
        problem = "Some of your own definitions in enso.db no longer fitted after an upgrade"
        fix = f'See them: enso table query "SELECT * FROM {table}". Then drop that table.'
        yield Finding("warning", "database", problem, fix)


def parked(db: apsw.Connection) -> Iterator[Finding]:
    total = outbox.undelivered(db)["parked"]
    for row in outbox.recent(db, SHOWN_PARKED, "parked", None)[:SHOWN_PARKED] if total else []:
        problem = f"Message {row.id} to {row.place} is parked: {one_line(row.error or '')}"
        fix = f"Run: enso message retry {row.id}, or: enso message drop {row.id}"
        yield Finding("warning", "messages", problem, fix)
    if total > SHOWN_PARKED:
        problem = f"{count(total, 'message')} are parked in all"
        yield Finding("warning", "messages", problem, "See: enso message list --state parked")
