"""Small named values that belong to no other table."""

import apsw

from enso.store.rows import scalar


def get_mark(db: apsw.Connection, name: str) -> str | None:
    value: str | None = scalar(db, "SELECT value FROM _enso_marks WHERE name = ?", (name,))
    return value


def set_mark(db: apsw.Connection, name: str, value: str) -> bool:
    """Store the value, and say whether it differs from the one before."""
    if get_mark(db, name) == value:
        return False
    db.execute("INSERT OR REPLACE INTO _enso_marks VALUES (?, ?)", (name, value))
    return True


def remove_mark(db: apsw.Connection, name: str) -> None:
    db.execute("DELETE FROM _enso_marks WHERE name = ?", (name,))
