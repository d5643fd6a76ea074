-- What Enso remembers of a job. The job itself is its JOB.md.
CREATE TABLE _enso_jobs (
    name          TEXT PRIMARY KEY,
    rhythm        TEXT NOT NULL,        -- schedule and zone; empty while it has none or is disabled
    cursor        INTEGER NOT NULL,     -- no slot up to here fires
    missed_slot   INTEGER,
    missed_reason TEXT NOT NULL DEFAULT '',
    alert         TEXT NOT NULL DEFAULT '',  -- the failure last told, until it clears
    alerted_at    INTEGER
) WITHOUT ROWID;

CREATE TABLE _enso_runs (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    job         TEXT NOT NULL,
    workspace   TEXT NOT NULL,
    trigger     TEXT NOT NULL,          -- schedule ready manual
    status      TEXT NOT NULL,          -- running | ok no_work skipped prerun_error timeout error
    owner       TEXT NOT NULL,          -- the process that runs it
    notify      TEXT,                   -- where a failure is told; NULL for a manual run
    started_at  INTEGER NOT NULL,
    ended_at    INTEGER,
    duration_ms INTEGER,
    slot        INTEGER,
    late        INTEGER NOT NULL,
    agent       TEXT,                   -- JSON
    task        TEXT,
    exit_code   INTEGER,
    error       TEXT NOT NULL DEFAULT '',
    note        TEXT NOT NULL DEFAULT '',
    output      TEXT NOT NULL DEFAULT ''
);
CREATE INDEX _enso_runs_by_job ON _enso_runs (job, id);
CREATE INDEX _enso_runs_by_end ON _enso_runs (ended_at);

CREATE TABLE _enso_attempts (
    id          INTEGER PRIMARY KEY,
    run_id      INTEGER NOT NULL REFERENCES _enso_runs ON DELETE CASCADE,
    kind        TEXT NOT NULL,          -- prerun provider postrun
    number      INTEGER NOT NULL,       -- provider turns so far
    status      TEXT NOT NULL,
    started_at  INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    exit_code   INTEGER,
    output      TEXT NOT NULL,
    error       TEXT NOT NULL,          -- a hook's stderr
    session     TEXT
);
CREATE INDEX _enso_attempts_by_run ON _enso_attempts (run_id);
