"""The SQL that removes finished rows from before a cutoff, a batch at a time.

Only what is named here expires. Memory, usage, tasks with their timelines, and a beat's action
keys do not, and neither does anything that still waits for Enso or for a person.
"""

from datetime import datetime

import apsw
from attrs import frozen

from enso.runs.model import FAILURES
from enso.store import fetch, fetch_one

BATCH = 500  # Rows in one write, which every other write waits for.
BEAT_HISTORY = 100  # The events, and the runs, that an open beat keeps however old they are.
EXPIRED = "(expired)"

_FINISHED_MESSAGE = """
    created_at < :cutoff AND state IN ('delivered', 'dropped')
    AND NOT (kind = 'question' AND buttons IS NOT NULL AND verdict IS NULL)
    AND id NOT IN (SELECT message_id FROM _enso_buttons WHERE state <> 'open')
"""

# A turn that was tried again stays for as long as a later try does. Forgetting its message finds
# the other tries through it.
_FINISHED_TURN = """
    ended_at < :cutoff AND state <> 'pending'
    AND NOT EXISTS (SELECT 1 FROM _enso_outbox WHERE turn_id = turn.id)
    AND id NOT IN (SELECT stopped_id FROM _enso_continuations WHERE kind = 'chat')
    AND NOT (state = 'retried' AND EXISTS (
        SELECT 1 FROM _enso_turns AS later
        WHERE later.conversation = turn.conversation AND later.id > turn.id
          AND later.message ->> 'message_id' = turn.message ->> 'message_id'))
"""
_TURNS = """
    SELECT id, workspace, received_at, ended_at,
           coalesce(json_array_length(message, '$.attachments'), 0) > 0 AS has_attachments
    FROM _enso_turns AS turn
"""


@frozen
class FinishedTurn:
    id: int
    workspace: str
    received_at: datetime
    ended_at: datetime
    has_attachments: bool


def remove_messages(db: apsw.Connection, cutoff: datetime) -> int:
    sql = f"""
        DELETE FROM _enso_outbox WHERE id IN (
            SELECT id FROM _enso_outbox
            WHERE {_FINISHED_MESSAGE} AND action_key IS NULL LIMIT :batch)
        RETURNING id
    """
    return _count_batch(db, sql, cutoff)


def empty_keyed_messages(db: apsw.Connection, cutoff: datetime) -> int:
    """A message with an action key leaves its key behind, so that it is never sent again."""
    sql = f"""
        UPDATE _enso_outbox SET text = '{EXPIRED}', file = NULL, turn_id = NULL, unread = 0
        WHERE id IN (
            SELECT id FROM _enso_outbox
            WHERE {_FINISHED_MESSAGE} AND action_key IS NOT NULL AND text <> '{EXPIRED}'
            LIMIT :batch)
        RETURNING id
    """
    return _count_batch(db, sql, cutoff)


def remove_known_sessions(db: apsw.Connection, cutoff: datetime) -> int:
    """Only the record of a session's use goes. Its conversation still continues in it.

    One that began in a person's private chat keeps its record. The CLI goes on listing that
    session, and without the record `sessions` would offer it to everyone.
    """
    sql = """
        DELETE FROM _enso_known_sessions WHERE (provider, id) IN (
            SELECT provider, id FROM _enso_known_sessions
            WHERE updated_at < :cutoff AND NOT EXISTS (
                SELECT 1 FROM _enso_turns AS turn
                WHERE turn.id = first_turn AND message ->> '$.origin.channel_name' = 'dm'
                  AND conversation NOT LIKE 'terminal:%')
            LIMIT :batch)
        RETURNING id
    """
    return _count_batch(db, sql, cutoff)


def remove_job_runs(db: apsw.Connection, cutoff: datetime, keep: int) -> int:
    """Remove those that are too old, or beyond their job's newest `keep`.

    An event goes with its run, so the run of one that is not settled stays. So does a job's last
    run, if it is why the job needs the owner, or shows that a missed slot was made up for.
    """
    sql = f"""
        DELETE FROM _enso_runs WHERE id IN (
            SELECT id FROM (
                SELECT id, job, status, ended_at,
                       row_number() OVER (PARTITION BY job ORDER BY id DESC) AS age
                FROM _enso_runs WHERE beat_id IS NULL)
            WHERE ended_at IS NOT NULL AND (ended_at < :cutoff OR age > :keep)
              AND NOT (age = 1 AND job IN (
                  SELECT name FROM _enso_jobs
                  WHERE missed_slot <= ended_at OR status IN {FAILURES}))
              AND id NOT IN (SELECT stopped_id FROM _enso_continuations WHERE kind = 'job')
              AND id NOT IN (
                  SELECT run_id FROM _enso_job_events WHERE NOT settled AND run_id IS NOT NULL)
            LIMIT :batch)
        RETURNING id
    """
    return len(db.execute(sql, {"cutoff": cutoff, "keep": keep, "batch": BATCH}).fetchall())


def remove_event_keys(db: apsw.Connection, cutoff: datetime) -> int:
    sql = """
        DELETE FROM _enso_job_event_keys WHERE (job, key) IN (
            SELECT job, key FROM _enso_job_event_keys WHERE received_at < :cutoff LIMIT :batch)
        RETURNING key
    """
    return _count_batch(db, sql, cutoff)


def remove_beat_events(db: apsw.Connection, cutoff: datetime) -> int:
    return _remove_history(db, "_enso_beat_events", "at < :cutoff AND NOT pending", cutoff)


def remove_beat_runs(db: apsw.Connection, cutoff: datetime) -> int:
    return _remove_history(db, "_enso_runs", "beat_id AND ended_at < :cutoff", cutoff)


def _remove_history(db: apsw.Connection, table: str, is_finished: str, cutoff: datetime) -> int:
    sql = f"""
        DELETE FROM {table} WHERE id IN (
            SELECT id FROM {table} AS old
            WHERE {is_finished} AND id <= (
                SELECT id FROM {table} WHERE beat_id = old.beat_id
                ORDER BY id DESC LIMIT 1 OFFSET {BEAT_HISTORY})
            LIMIT :batch)
        RETURNING id
    """
    return _count_batch(db, sql, cutoff)


def _count_batch(db: apsw.Connection, sql: str, cutoff: datetime) -> int:
    return len(db.execute(sql, {"cutoff": cutoff, "batch": BATCH}).fetchall())


def finished_turns(db: apsw.Connection, cutoff: datetime, after: int) -> list[FinishedTurn]:
    """The next batch of turns that nothing needs any more, beyond the id `after`."""
    sql = f"""
        {_TURNS} WHERE id > :after AND {_FINISHED_TURN} ORDER BY id LIMIT :batch
    """
    return fetch(db, FinishedTurn, sql, {"cutoff": cutoff, "after": after, "batch": BATCH})


def turn_ended_before(db: apsw.Connection, id: str, cutoff: datetime) -> FinishedTurn | None:
    return fetch_one(db, FinishedTurn, f"{_TURNS} WHERE id = ? AND ended_at < ?", (id, cutoff))


def remove_turns(db: apsw.Connection, ids: list[int], cutoff: datetime) -> int:
    """Each is looked at again, since a `retry` may have taken it up meanwhile.

    The first turn of a known session leaves its sender and its words behind, which say whose the
    session is and give it a title. As `handled`, it is never retried or quoted to another agent.
    """
    chosen = f"id IN (SELECT value FROM json_each(:ids)) AND {_FINISHED_TURN}"
    delete = f"""
        DELETE FROM _enso_turns AS turn
        WHERE {chosen} AND id NOT IN (SELECT first_turn FROM _enso_known_sessions)
        RETURNING id
    """
    reduce = f"""
        UPDATE _enso_turns AS turn
        SET state = 'handled', refused = '[]',
            message = json_remove(message, '$.context', '$.attachments')
        WHERE {chosen} AND state <> 'handled'
        RETURNING id
    """
    removed = []
    for sql in (delete, reduce):
        removed += [id for (id,) in db.execute(sql, {"ids": ids, "cutoff": cutoff})]
    for table in ("_enso_briefings", "_enso_listings", "_enso_continuations"):
        sql = f"DELETE FROM {table} WHERE turn_id IN (SELECT value FROM json_each(?))"
        db.execute(sql, (removed,))
    return len(removed)
