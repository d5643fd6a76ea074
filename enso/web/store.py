"""The viewer's connection."""

from pathlib import Path

import apsw

from enso.core.errors import EnsoError
from enso.store.schema import blank, check_version, migrations, open_reader


def snapshot(path: Path) -> apsw.Connection:
    """A read-only connection inside a transaction. A home with no database yet reads as empty."""
    if not path.exists():
        return blank()
    db = open_reader(path)
    db.execute("BEGIN")
    if check_version(db) < max(migrations()):
        db.close()
        raise EnsoError(
            "enso.db is from an older Enso, and the viewer never changes it.",
            hint="Have it brought up to date: enso service restart",
        )
    return db
