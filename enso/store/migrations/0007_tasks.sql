CREATE TABLE _enso_tasks (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,  -- also its age
    ref        TEXT NOT NULL UNIQUE,
    project    TEXT NOT NULL,
    title      TEXT NOT NULL,
    body       TEXT NOT NULL,
    stage      TEXT NOT NULL,           -- one of the project's, or backlog blocked done cancelled
    priority   INTEGER NOT NULL,
    origin     TEXT,                    -- the chat it came from
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    after      TEXT NOT NULL,           -- JSON: the tasks it depends on
    refs       TEXT NOT NULL,           -- JSON: links to things outside
    attention  INTEGER NOT NULL,
    handoff    TEXT NOT NULL,
    feedback   TEXT NOT NULL,
    block      TEXT,                    -- JSON, as are the rest but `landing`
    claim      TEXT,
    submission TEXT,
    spent      TEXT NOT NULL,
    worktree   TEXT,
    approved   TEXT NOT NULL,
    landing    TEXT
);
CREATE INDEX _enso_tasks_by_turn ON _enso_tasks (project, stage, priority DESC, id);
CREATE INDEX _enso_tasks_by_stage ON _enso_tasks (stage, updated_at);
CREATE INDEX _enso_tasks_claimed ON _enso_tasks (project) WHERE claim IS NOT NULL;
CREATE INDEX _enso_tasks_with_worktree ON _enso_tasks (id) WHERE worktree IS NOT NULL;

CREATE TABLE _enso_task_events (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    ref        TEXT NOT NULL REFERENCES _enso_tasks (ref),
    at         INTEGER NOT NULL,
    kind       TEXT NOT NULL,
    actor      TEXT NOT NULL,
    run_id     INTEGER,
    message    TEXT NOT NULL,
    from_stage TEXT,
    to_stage   TEXT,
    candidate  TEXT                     -- the commit it is about
);
CREATE INDEX _enso_task_events_by_task ON _enso_task_events (ref, id);
CREATE TRIGGER _enso_task_events_stay BEFORE UPDATE ON _enso_task_events
BEGIN SELECT RAISE(ABORT, 'a timeline is append-only'); END;
CREATE TRIGGER _enso_task_events_last BEFORE DELETE ON _enso_task_events
BEGIN SELECT RAISE(ABORT, 'a timeline is append-only'); END;

CREATE TABLE _enso_task_checks (
    id          INTEGER PRIMARY KEY REFERENCES _enso_task_events (id),
    ref         TEXT NOT NULL,
    at          INTEGER NOT NULL,
    stage       TEXT NOT NULL,
    name        TEXT NOT NULL,
    command     TEXT NOT NULL,
    candidate   TEXT,
    ok          INTEGER NOT NULL,
    verdict     TEXT NOT NULL,
    duration_ms INTEGER NOT NULL,
    output      TEXT NOT NULL
);
CREATE INDEX _enso_task_checks_by_task ON _enso_task_checks (ref, id);

CREATE TABLE _enso_task_hooks (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,  -- the order of delivery
    event_id INTEGER NOT NULL REFERENCES _enso_task_events (id),
    ref      TEXT NOT NULL,
    name     TEXT NOT NULL,
    command  TEXT NOT NULL,
    state    TEXT NOT NULL DEFAULT 'pending',    -- pending delivered failed
    tries    INTEGER NOT NULL DEFAULT 0,
    output   TEXT NOT NULL DEFAULT '',
    UNIQUE (event_id, name)
);
CREATE INDEX _enso_task_hooks_by_task ON _enso_task_hooks (ref, id);
CREATE INDEX _enso_task_hooks_pending ON _enso_task_hooks (ref) WHERE state = 'pending';
