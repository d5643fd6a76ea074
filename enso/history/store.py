"""The SQL of deeds and edits."""

from collections.abc import Sequence
from datetime import datetime

import apsw

from enso.core.errors import EnsoError
from enso.core.times import now
from enso.history.model import Deed, Doer, Edit, Kind
from enso.store import fetch, fetch_one, scalar

_CHANGING = "EXISTS (SELECT 1 FROM _enso_edits WHERE deed = _enso_deeds.id AND kind <> 'lasting')"


def deed_of(db: apsw.Connection, doer: Doer) -> int:
    """The id of this doer's deed, which begins now if it has none."""
    sql = "UPDATE _enso_deeds SET is_guarded = max(is_guarded, ?) WHERE doer = ? RETURNING id"
    id: int | None = scalar(db, sql, (doer.is_guarded, doer.key))
    if id is not None:
        return id
    sql = """
        INSERT INTO _enso_deeds (doer, workspace, conversation, at, is_guarded)
        VALUES (?, ?, ?, ?, ?)
    """
    db.execute(sql, (doer.key, doer.workspace, doer.conversation, now(), doer.is_guarded))
    return db.last_insert_rowid()


def record(db: apsw.Connection, doer: Doer | None, edits: Sequence[Edit]) -> None:
    """Without a doer it is the owner's own work, of which no history is kept."""
    if doer is not None and edits:
        add_edits(db, deed_of(db, doer), edits)


def record_lasting(db: apsw.Connection, doer: Doer | None, *labels: str) -> None:
    record(db, doer, [Edit("lasting", label) for label in labels])


def add_edits(db: apsw.Connection, deed: int, edits: Sequence[Edit]) -> None:
    at = now()
    rows = [(deed, at, x.kind, x.label, x.root, x.subject, x.before, x.after) for x in edits]
    db.executemany("INSERT INTO _enso_edits VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", rows)


def running_turn(db: apsw.Connection, conversation: str) -> int | None:
    sql = """
        SELECT id FROM _enso_turns INDEXED BY _enso_turns_open
        WHERE conversation = ? AND ended_at IS NULL AND state = 'running'
    """
    id: int | None = scalar(db, sql, (conversation,))
    return id


def line_of(db: apsw.Connection, deed: Deed) -> list[Deed]:
    """A deed, then the one that it undoes, and so on."""
    sql = "SELECT * FROM _enso_deeds WHERE id = ?"
    line = [deed]
    while earlier := fetch_one(db, Deed, sql, (line[-1].undoes,)):
        line.append(earlier)
    return line


def find(db: apsw.Connection, id: int) -> Deed:
    deed = fetch_one(db, Deed, "SELECT * FROM _enso_deeds WHERE id = ?", (id,))
    if deed is None:
        raise EnsoError(f"History has no number {id}.", hint="See what it has: enso undo list")
    return deed


def recent(db: apsw.Connection, workspace: str | None, limit: int) -> list[Deed]:
    """The deeds that changed something, newest first."""
    sql = f"""
        SELECT * FROM _enso_deeds WHERE workspace = coalesce(?, workspace) AND {_CHANGING}
        ORDER BY id DESC LIMIT ?
    """
    return fetch(db, Deed, sql, (workspace, limit))


def last_in(db: apsw.Connection, conversation: str, workspace: str) -> Deed | None:
    """The conversation's last deed that changed something, and that still stands."""
    sql = f"""
        SELECT * FROM _enso_deeds
        WHERE conversation = ? AND workspace = ? AND NOT is_undone AND {_CHANGING}
        ORDER BY id DESC LIMIT 1
    """
    return fetch_one(db, Deed, sql, (conversation, workspace))


def edits_of(db: apsw.Connection, deed: int) -> list[Edit]:
    return fetch(db, Edit, "SELECT * FROM _enso_edits WHERE deed = ? ORDER BY id", (deed,))


def file_edits_by(db: apsw.Connection, doer: Doer, after: int) -> list[Edit]:
    sql = """
        SELECT * FROM _enso_edits
        WHERE deed = (SELECT id FROM _enso_deeds WHERE doer = ?) AND id > ? AND +kind = 'file'
    """
    return fetch(db, Edit, sql, (doer.key, after))


def newest_edit(db: apsw.Connection) -> int:
    return int(scalar(db, "SELECT max(id) FROM _enso_edits") or 0)


def file_edits_after(db: apsw.Connection, id: int) -> list[Edit]:
    sql = "SELECT * FROM _enso_edits WHERE id > ? AND +kind = 'file' ORDER BY id"
    return fetch(db, Edit, sql, (id,))


def edits_to_file(db: apsw.Connection, root: str, subject: str) -> list[tuple[int, Deed, Edit]]:
    """Each edit of one file with its id and its deed, newest first."""
    where = "FROM _enso_edits WHERE kind = 'file' AND root = ? AND subject = ? ORDER BY id DESC"
    ids = list(db.execute(f"SELECT id, deed {where}", (root, subject)))
    edits = fetch(db, Edit, f"SELECT * {where}", (root, subject))
    return [(id, find(db, deed), edit) for (id, deed), edit in zip(ids, edits, strict=True)]


def origin_of(db: apsw.Connection, deed: Deed) -> tuple[str, str]:
    """What kind of work made a deed, and the request or name by which people know it."""
    kind, _, id = deed.doer.partition(":")
    if deed.undoes is not None:
        return "undo", str(deed.undoes)
    if kind == "turn":
        sql = "SELECT message ->> 'text' FROM _enso_turns WHERE id = ?"
    elif kind == "run":
        sql = """
            SELECT iif(beat_id, printf('follow-up HB-%03d', beat_id), 'job ' || job)
            FROM _enso_runs WHERE id = ?
        """
    else:
        return kind, ""
    return kind, str(scalar(db, sql, (id,)) or "")


def begin_undo(db: apsw.Connection, doer: Doer, undoes: int, process: str) -> Deed:
    id = deed_of(db, doer)
    sql = "UPDATE _enso_deeds SET undoes = ?, undoing_in = ? WHERE id = ?"
    db.execute(sql, (undoes, process, id))
    return find(db, id)


def unfinished_undos(db: apsw.Connection) -> list[Deed]:
    return fetch(db, Deed, "SELECT * FROM _enso_deeds WHERE undoing_in IS NOT NULL ORDER BY id")


def end_undo(db: apsw.Connection, undo: Deed, edits: Sequence[Edit]) -> None:
    """Close an undo. One that has changed nothing leaves no deed."""
    if not edits:
        remove(db, [undo.id])
        return
    add_edits(db, undo.id, edits)
    db.execute("UPDATE _enso_deeds SET undoing_in = NULL WHERE id = ?", (undo.id,))
    # Undoing an undo makes that one's deed stand again, and so on down the line.
    for steps, deed in enumerate(line_of(db, undo)):
        db.execute("UPDATE _enso_deeds SET is_undone = ? WHERE id = ?", (steps % 2, deed.id))


def remove(db: apsw.Connection, ids: Sequence[int]) -> None:
    for table, column in (("_enso_edits", "deed"), ("_enso_deeds", "id")):
        db.execute(f"DELETE FROM {table} WHERE {column} IN (SELECT value FROM json_each(?))", [ids])


def forget(db: apsw.Connection, kind: Kind, subject: str) -> None:
    """Drop every state of a thing, so that no undo brings it back."""
    sql = "DELETE FROM _enso_edits WHERE kind = ? AND root = '' AND subject = ?"
    db.execute(sql, (kind, subject))


def summaries_that_cited(db: apsw.Connection, message: int) -> list[str]:
    sql = """
        SELECT DISTINCT subject FROM _enso_edits WHERE kind = 'summary' AND ? IN (
            SELECT value FROM json_each(before, '$.source_messages')
            UNION SELECT value FROM json_each(after, '$.source_messages'))
    """
    return [subject for (subject,) in db.execute(sql, (message,))]


def holdings(db: apsw.Connection) -> list[tuple[int, datetime, int, list[str]]]:
    """Each deed's id and time, the bytes of its rows, and the states of its files."""
    found = []
    for deed in fetch(db, Deed, "SELECT * FROM _enso_deeds WHERE undoing_in IS NULL"):
        size = 0
        states = []
        for edit in edits_of(db, deed.id):
            both = list(filter(None, (edit.before, edit.after)))
            size += len(edit.label) + sum(map(len, both))
            if edit.kind == "file":
                states += both
        found.append((deed.id, deed.at, size, states))
    return found
