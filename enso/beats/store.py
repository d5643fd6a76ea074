"""The SQL of beats, their history, runs and actions."""

from datetime import datetime

import apsw
from attrs import fields

from enso.authority import store as grants
from enso.beats.model import Action, ActionStatus, Beat, BeatChanged, BeatRun, Event, RunStatus
from enso.core import lineage
from enso.core.errors import EnsoError
from enso.core.redact import hide_secrets
from enso.core.times import now
from enso.outbox import button_store
from enso.runs import alerts
from enso.store import after_commit, fetch, fetch_one, scalar

_COLUMNS = [field.name for field in fields(Beat) if field.name not in ("id", "ref")]
_NAMES, _MARKS = ", ".join(_COLUMNS), ", ".join("?" * len(_COLUMNS))


def insert(db: apsw.Connection, beat: Beat) -> Beat:
    """Store a new beat, and return it with its id and ref."""
    sql = f"INSERT INTO _enso_beats ({_NAMES}) VALUES ({_MARKS}) RETURNING *"
    (stored,) = fetch(db, Beat, sql, [getattr(beat, name) for name in _COLUMNS])
    after_commit(BeatChanged(stored.ref))
    return stored


def save(db: apsw.Connection, beat: Beat) -> Beat:
    sql = f"UPDATE _enso_beats SET ({_NAMES}) = ({_MARKS}) WHERE id = ?"
    db.execute(sql, [*(getattr(beat, name) for name in _COLUMNS), beat.id])
    after_commit(BeatChanged(beat.ref))
    return beat


def get(db: apsw.Connection, ref: str) -> Beat | None:
    number = grants.beat_number(ref)
    if number is None:
        return None
    return fetch_one(db, Beat, "SELECT * FROM _enso_beats WHERE id = ?", (number,))


def find(db: apsw.Connection, ref: str) -> Beat:
    beat = get(db, ref)
    if beat is None:
        raise EnsoError(f"There is no beat {ref[:40]}.", hint="See them: enso heartbeat list --all")
    return beat


def list_beats(db: apsw.Connection, closed: bool = True) -> list[Beat]:
    """Open beats, then with `closed` the others, each newest first."""
    sql = "SELECT * FROM _enso_beats WHERE ? OR closed_at IS NULL"
    return fetch(db, Beat, f"{sql} ORDER BY closed_at IS NOT NULL, id DESC", (closed,))


def needed_by(db: apsw.Connection, instant: datetime) -> list[str]:
    """The beats that fall due or expire by then."""
    sql = """
        SELECT ref FROM _enso_beats WHERE closed_at IS NULL
        AND (expires_at <= ?1 OR state = 'active' AND (next_at <= ?1 OR followup_at <= ?1
            OR schedule IS NOT NULL AND coalesce(next_at, followup_at, on_mail) IS NULL))
    """
    return [ref for (ref,) in db.execute(sql, (instant,))]


def timed_elsewhere(db: apsw.Connection, home_zone: str) -> list[Beat]:
    """The beats that were last timed while the home was in another zone."""
    return fetch(db, Beat, "SELECT * FROM _enso_beats WHERE home_zone IS NOT ?", (home_zone,))


def dated_after(db: apsw.Connection, instant: datetime) -> list[Beat]:
    """The beats whose last check or newest event is dated later than this."""
    sql = """
        SELECT * FROM _enso_beats AS beat WHERE last_check_at > ?1
        OR (SELECT at FROM _enso_beat_events WHERE beat_id = beat.id ORDER BY id DESC LIMIT 1) > ?1
    """
    return fetch(db, Beat, sql, (instant,))


def was_sent_between(db: apsw.Connection, id: int, start: datetime, end: datetime) -> bool:
    sql = """
        SELECT 1 FROM _enso_beat_events
        WHERE beat_id = ? AND kind = 'reminded' AND at BETWEEN ? AND ? LIMIT 1
    """
    return bool(scalar(db, sql, (id, start, end)))


def closed_before(db: apsw.Connection, instant: datetime) -> list[str]:
    sql = """
        SELECT ref FROM _enso_beats WHERE closed_at < ?
        AND id NOT IN (SELECT beat_id FROM _enso_runs WHERE ended_at IS NULL AND beat_id)
        AND id NOT IN (SELECT beat_id FROM _enso_beat_actions WHERE status = 'uncertain')
    """
    return [ref for (ref,) in db.execute(sql, (instant,))]


def delete(db: apsw.Connection, ref: str) -> None:
    db.execute("DELETE FROM _enso_beats WHERE id = ?", (find(db, ref).id,))
    grants.revoke_scope(db, f"beat:{ref}")
    button_store.withdraw(db, f"beat:{ref}")
    alerts.forget(db, f"beat:{ref}")


def add_event(db: apsw.Connection, id: int, kind: str, actor: str, message: str = "") -> None:
    db.execute(
        """
        INSERT INTO _enso_beat_events (beat_id, at, kind, actor, pending, message)
        VALUES (?, ?, ?, ?, ?, ?)
        """,
        (id, now(), kind, actor, kind == "evidence", hide_secrets(message)),
    )


def history(
    db: apsw.Connection, id: int, before: int | None = None, limit: int = 100
) -> list[Event]:
    """A beat's events, newest first. `before` is an event's id."""
    sql = """
        SELECT * FROM _enso_beat_events WHERE beat_id = ?1 AND (?2 IS NULL OR id < ?2)
        ORDER BY id DESC LIMIT ?3
    """
    return fetch(db, Event, sql, (id, before, limit))


def pending(db: apsw.Connection, id: int) -> list[Event]:
    sql = "SELECT * FROM _enso_beat_events WHERE beat_id = ? AND pending ORDER BY id"
    return fetch(db, Event, sql, (id,))


def baseline(db: apsw.Connection, beat: Beat) -> str | None:
    """What the beat's watched command printed last."""
    sql = "SELECT output FROM _enso_beat_baselines WHERE beat_id = ? AND command = ?"
    output: str | None = scalar(db, sql, (beat.id, beat.watch))
    return output


def set_baseline(db: apsw.Connection, beat: Beat, output: str) -> None:
    sql = "INSERT OR REPLACE INTO _enso_beat_baselines VALUES (?, ?, ?)"
    db.execute(sql, (beat.id, beat.watch, output))


def settle(db: apsw.Connection, id: int) -> None:
    """Mark the evidence as handled, and the open run as having done so."""
    db.execute("UPDATE _enso_beat_events SET pending = 0 WHERE beat_id = ? AND pending", (id,))
    sql = "UPDATE _enso_runs SET settled = 1 WHERE beat_id = ? AND ended_at IS NULL"
    db.execute(sql, (id,))


def supersede(db: apsw.Connection, id: int) -> None:
    sql = "UPDATE _enso_runs SET superseded = 1 WHERE beat_id = ? AND ended_at IS NULL"
    db.execute(sql, (id,))


def add_run(db: apsw.Connection, beat: Beat) -> BeatRun:
    sql = """
        INSERT INTO _enso_runs
            (job, trigger, status, late, beat_id, revision, workspace, agent, owner, started_at)
        VALUES ('', 'schedule', 'running', 0, ?, ?, ?, ?, ?, ?) RETURNING *
    """
    values = (beat.id, beat.revision, beat.workspace, beat.agent, lineage.myself(), now())
    return fetch(db, BeatRun, sql, values)[0]


def current_run(db: apsw.Connection, id: int) -> BeatRun | None:
    sql = "SELECT * FROM _enso_runs WHERE beat_id = ? AND ended_at IS NULL"
    return fetch_one(db, BeatRun, sql, (id,))


def close_run(
    db: apsw.Connection, id: int, status: RunStatus, output: str, error: str
) -> BeatRun | None:
    """Close the beat's open run, if it has one."""
    sql = """
        UPDATE _enso_runs SET status = ?, output = ?, error = ?, ended_at = ?
        WHERE beat_id = ? AND ended_at IS NULL RETURNING *
    """
    return fetch_one(db, BeatRun, sql, (status, output, error, now(), id))


def runs(db: apsw.Connection, id: int, limit: int = 50) -> list[BeatRun]:
    sql = "SELECT * FROM _enso_runs WHERE beat_id = ? ORDER BY id DESC LIMIT ?"
    return fetch(db, BeatRun, sql, (id, limit))


def ref_of_run(db: apsw.Connection, run_id: int) -> str:
    sql = "SELECT ref FROM _enso_beats WHERE id = (SELECT beat_id FROM _enso_runs WHERE id = ?)"
    return str(scalar(db, sql, (run_id,)))


def actions(db: apsw.Connection, id: int) -> list[Action]:
    sql = "SELECT * FROM _enso_beat_actions WHERE beat_id = ? ORDER BY at, key"
    return fetch(db, Action, sql, (id,))


def action(db: apsw.Connection, id: int, key: str) -> Action | None:
    sql = "SELECT * FROM _enso_beat_actions WHERE beat_id = ? AND key = ?"
    return fetch_one(db, Action, sql, (id, key))


def set_action(
    db: apsw.Connection, id: int, key: str, status: ActionStatus, message: str
) -> Action:
    sql = "INSERT OR REPLACE INTO _enso_beat_actions VALUES (?, ?, ?, ?, ?) RETURNING *"
    return fetch(db, Action, sql, (id, key, status, hide_secrets(message), now()))[0]
