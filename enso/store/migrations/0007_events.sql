-- Outside events, and work that goes on once a usage limit has reset.

-- The secret with which a sender proves itself to a job's webhook.
CREATE TABLE _enso_job_hooks (
    job    TEXT PRIMARY KEY,
    secret TEXT NOT NULL
) WITHOUT ROWID;

-- An event waits until it has a run, and is then kept for as long as that run is.
CREATE TABLE _enso_job_events (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,  -- also its place in the queue
    job         TEXT NOT NULL,
    run_id      INTEGER REFERENCES _enso_runs ON DELETE CASCADE,
    received_at INTEGER NOT NULL,
    kind        TEXT NOT NULL,          -- what its sender calls it, if anything
    size        INTEGER NOT NULL,       -- of the body, in bytes
    body        TEXT NOT NULL
);
CREATE INDEX _enso_job_events_by_run ON _enso_job_events (run_id, job, id);

-- The keys by which a repeated delivery is known. They outlast their events.
CREATE TABLE _enso_job_event_keys (
    job         TEXT NOT NULL,
    key         TEXT NOT NULL,          -- a hash, so that its length is fixed
    event_id    INTEGER NOT NULL,
    received_at INTEGER NOT NULL,
    PRIMARY KEY (job, key)
) WITHOUT ROWID;
CREATE INDEX _enso_job_event_keys_by_age ON _enso_job_event_keys (received_at);

-- A turn or run that a usage limit stopped, and when it goes on.
CREATE TABLE _enso_continuations (
    kind       TEXT NOT NULL,           -- chat job beat
    stopped_id INTEGER NOT NULL,        -- the turn or run
    name       TEXT NOT NULL,           -- the conversation, job or beat
    at         INTEGER NOT NULL,
    agent      TEXT NOT NULL,           -- JSON
    session    TEXT NOT NULL,           -- JSON
    number     INTEGER NOT NULL,        -- 1 the first time that this work goes on
    request    TEXT NOT NULL,           -- the start of a job's prompt
    task       TEXT,                    -- a stage job's
    by_hand    INTEGER NOT NULL,
    turn_id    INTEGER,                 -- the chat turn that goes on with it, once queued
    PRIMARY KEY (kind, stopped_id)
);
