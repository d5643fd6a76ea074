CREATE TABLE _enso_beats (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,  -- never reused, so neither is the ref
    ref             TEXT GENERATED ALWAYS AS (printf('HB-%03d', id)),
    state           TEXT NOT NULL,      -- active paused | fulfilled cancelled expired
    revision        INTEGER NOT NULL,
    title           TEXT NOT NULL,
    instructions    TEXT NOT NULL,
    completion      TEXT NOT NULL,
    allowed_actions TEXT NOT NULL,
    workspace       TEXT NOT NULL,
    agent           TEXT NOT NULL,      -- JSON
    notify          TEXT NOT NULL,
    at              INTEGER,
    schedule        TEXT,
    timezone        TEXT,
    gate            TEXT,
    llm_checks      INTEGER NOT NULL,
    expires_at      INTEGER,
    followup_at     INTEGER,
    timeout         INTEGER NOT NULL,
    gate_timeout    INTEGER NOT NULL,
    next_at         INTEGER,
    checkpoint      TEXT NOT NULL,
    last_check_at   INTEGER,
    last_check      TEXT,               -- quiet ready failed
    problem         TEXT NOT NULL,
    gate_failures   INTEGER NOT NULL,
    run_failures    INTEGER NOT NULL,
    waits           INTEGER NOT NULL,
    created_at      INTEGER NOT NULL,
    closed_at       INTEGER
);
CREATE INDEX _enso_beats_by_close ON _enso_beats (closed_at);

CREATE TABLE _enso_beat_events (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    beat_id INTEGER NOT NULL REFERENCES _enso_beats ON DELETE CASCADE,
    at      INTEGER NOT NULL,
    kind    TEXT NOT NULL,
    actor   TEXT NOT NULL,
    pending INTEGER NOT NULL,           -- evidence that no run has settled
    message TEXT NOT NULL
);
CREATE INDEX _enso_beat_events_by_beat ON _enso_beat_events (beat_id, id);

CREATE TABLE _enso_beat_runs (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    beat_id    INTEGER NOT NULL REFERENCES _enso_beats ON DELETE CASCADE,
    revision   INTEGER NOT NULL,
    owner      TEXT NOT NULL,           -- the process that runs it
    status     TEXT NOT NULL,           -- running | ok error timeout stopped interrupted
    settled    INTEGER NOT NULL DEFAULT 0,
    superseded INTEGER NOT NULL DEFAULT 0,
    started_at INTEGER NOT NULL,
    ended_at   INTEGER,
    error      TEXT NOT NULL DEFAULT '',
    output     TEXT NOT NULL DEFAULT ''
);
CREATE INDEX _enso_beat_runs_by_beat ON _enso_beat_runs (beat_id, id);
CREATE UNIQUE INDEX _enso_beat_runs_open ON _enso_beat_runs (beat_id) WHERE ended_at IS NULL;

-- A key is committed before its action is tried.
CREATE TABLE _enso_beat_actions (
    beat_id INTEGER NOT NULL REFERENCES _enso_beats ON DELETE CASCADE,
    key     TEXT NOT NULL,
    status  TEXT NOT NULL,              -- pending succeeded failed uncertain
    message TEXT NOT NULL,
    at      INTEGER NOT NULL,
    PRIMARY KEY (beat_id, key)
) WITHOUT ROWID;
