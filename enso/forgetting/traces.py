"""The traces of some words in Enso's own records: what it said, what ran, and history."""

import apsw

from enso.chat.erasing import FORGOTTEN, end_sessions
from enso.chat.overheard import WordsForgotten
from enso.forgetting.places import Words
from enso.history import trimming
from enso.history.vault import Vault
from enso.home.paths import Home
from enso.memory.entries import KNOWLEDGE
from enso.memory.store import summaries
from enso.store import after_commit

Traces = dict[str, list[int]]  # The ids of rows, by the statement that clears them.

_BLANK = f"'{FORGOTTEN}'"
_TURNS = f"""
    UPDATE _enso_turns SET refused = '[]', message = json_set(message, '$.context', '', '$.text',
        iif(state = 'queued' OR NOT holds(message ->> 'text'), message ->> 'text', {_BLANK}))
"""
_SETTLED_EVENTS = f"""
    UPDATE _enso_job_events SET body = iif(settled, {_BLANK}, body),
        prerun_output = iif(settled, NULL, prerun_output)
"""
_KNOWLEDGE_NAMES = f"""
    UPDATE _enso_briefings SET recalled = (
        SELECT json_group_array(value) FROM json_each(recalled)
        WHERE NOT (value GLOB '{KNOWLEDGE}*' AND holds(value)))
"""
# Each table, what is searched in it, and how a row is cleared.
_RECORDS = (
    ("_enso_turns", "message ->> 'text', message ->> 'context', refused", _TURNS),
    (
        "_enso_outbox",
        "text, verdict",
        f"""UPDATE _enso_outbox SET text = {_BLANK}, unread = 0,
            verdict = iif(holds(verdict), {_BLANK}, verdict),
            state = iif(state = 'delivered', state, 'dropped')""",
    ),
    (
        "_enso_runs",
        "output, error, note, refused, input",
        f"""UPDATE _enso_runs
            SET output = {_BLANK}, error = '', note = '', refused = '[]', input = ''""",
    ),
    ("_enso_attempts", "output, error", f"UPDATE _enso_attempts SET output = {_BLANK}, error = ''"),
    ("_enso_job_events", "body, prerun_output", _SETTLED_EVENTS),
    ("_enso_beat_events", "message", f"UPDATE _enso_beat_events SET message = {_BLANK}"),
    ("_enso_beats", "checkpoint, problem", "UPDATE _enso_beats SET checkpoint = '', problem = ''"),
    ("_enso_beat_baselines", "command, output", "DELETE FROM _enso_beat_baselines"),
    ("_enso_continuations", "request", f"UPDATE _enso_continuations SET request = {_BLANK}"),
    ("_enso_revisions", "text", "DELETE FROM _enso_revisions"),
    ("_enso_briefings", "recalled", _KNOWLEDGE_NAMES),
    ("_enso_titles", "title", "UPDATE _enso_titles SET title = ''"),
    ("_enso_edits", "label, before, after", "DELETE FROM _enso_edits"),
)


def find(db: apsw.Connection, words: Words) -> Traces:
    """This reads whole tables, which is why it is apart from the writing."""
    words.register(db)
    traces = {}
    for table, searched, statement in _RECORDS:
        sql = f"SELECT rowid FROM {table} WHERE holds({searched})"
        traces[statement] = [id for (id,) in db.execute(sql)]
    return traces


def clear(db: apsw.Connection, words: Words, traces: Traces, digests: list[str]) -> None:
    """`digests` are those of the contents that `drop_contents` has removed."""
    words.register(db)
    chosen = "WHERE rowid IN (SELECT value FROM json_each(?))"
    sql = f"SELECT DISTINCT conversation FROM _enso_turns {chosen}"
    for (conversation,) in list(db.execute(sql, (traces[_TURNS],))):
        end_sessions(db, conversation)
    for statement, ids in traces.items():
        db.execute(f"{statement} {chosen}", (ids,))
    sql = """
        DELETE FROM _enso_edits
        WHERE kind = 'file' AND substr(before, -64) IN (SELECT value FROM json_each(?))
    """
    db.execute(sql, (digests,))
    after_commit(WordsForgotten())


def drop_cues(db: apsw.Connection, words: Words, workspace: str | None) -> None:
    """Take the words out of cues. Their episode or note does not say them, so it stays."""
    words.register(db)
    sql = """
        SELECT id FROM _enso_summaries
        WHERE workspace = coalesce(?, workspace) AND holds(name, topic, summary, cues)
    """
    for (id,) in list(db.execute(sql, (workspace,))):
        old = summaries.by_id(db, id)
        assert old is not None
        summaries.set_cues(db, old, [cue for cue in old.cues if not words.any_is_in(cue)])


def drop_contents(home: Home, words: Words) -> list[str]:
    """Remove history's copies of the files that hold the words. This blocks."""
    vault = Vault(home)
    digests = [each for each in vault.digests() if words.are_in(vault.read(each))]
    for baseline in trimming.baselines(vault):
        # Or the next snapshot would take the file for kept.
        if baseline.path is not None and not baseline.contents.keys().isdisjoint(digests):
            baseline.path.unlink(missing_ok=True)
    for digest in digests:
        vault.remove(digest)
    return digests
