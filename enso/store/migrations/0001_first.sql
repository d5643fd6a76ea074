-- The first schema. Instants are Unix milliseconds. Stock SQLite 3.40 must be able to read it all.

-- ==== Chat ====

-- Small named values that belong to no other table, such as a transport's place in its history.
CREATE TABLE _enso_marks (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) WITHOUT ROWID;

-- The inbox. A row is committed before the platform is told that the message arrived.
CREATE TABLE _enso_turns (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    identity     TEXT NOT NULL UNIQUE,  -- transport, bot, channel and message id
    conversation TEXT NOT NULL,
    workspace    TEXT NOT NULL,         -- empty where the place is unbound
    message      TEXT NOT NULL,         -- JSON
    state        TEXT NOT NULL,         -- queued running | done failed stopped interrupted
                                        -- dropped retried handled steered
    keep_session INTEGER NOT NULL DEFAULT 1,  -- 0 if `clear` came during or straight after it
    received_at  INTEGER NOT NULL,
    started_at   INTEGER,
    ended_at     INTEGER,
    provider     TEXT                   -- the one that answered
);
CREATE INDEX _enso_turns_by_conversation ON _enso_turns (conversation, id);
CREATE INDEX _enso_turns_open ON _enso_turns (conversation, id) WHERE ended_at IS NULL;

CREATE TABLE _enso_sessions (
    conversation TEXT NOT NULL,
    provider     TEXT NOT NULL,
    workspace    TEXT NOT NULL,
    id           TEXT NOT NULL,
    totals       TEXT NOT NULL,         -- JSON: the provider's running counters at the last turn
    PRIMARY KEY (conversation, provider)
) WITHOUT ROWID;

-- What the `model` command chose for a conversation.
CREATE TABLE _enso_choices (
    conversation TEXT PRIMARY KEY,
    agent        TEXT                   -- JSON; NULL after `model default`
) WITHOUT ROWID;

-- One row per provider turn. NULL means the provider did not say.
CREATE TABLE _enso_usage (
    id            INTEGER PRIMARY KEY,
    at            INTEGER NOT NULL,
    kind          TEXT NOT NULL,        -- chat job beat
    name          TEXT NOT NULL,        -- the conversation, job or beat
    workspace     TEXT NOT NULL,
    provider      TEXT NOT NULL,
    model         TEXT NOT NULL,
    input_tokens  INTEGER,              -- without those read from the cache
    cached_tokens INTEGER,
    output_tokens INTEGER,
    cost_usd      REAL
);
CREATE INDEX _enso_usage_by_time ON _enso_usage (at);

-- ==== Outbox ====

CREATE TABLE _enso_outbox (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    chat       TEXT NOT NULL,           -- the place without its thread
    place      TEXT NOT NULL,
    kind       TEXT NOT NULL,           -- reply background
    text       TEXT NOT NULL,           -- Markdown; a file's caption
    file       TEXT,                    -- the path of a file to send
    source     TEXT NOT NULL,           -- who wrote it: enso, operator, job:NAME, beat:REF ...
    action_key TEXT,                    -- a source sends under each key once
    turn_id    INTEGER,                 -- the turn it answers, or was sent from
    state      TEXT NOT NULL DEFAULT 'queued',  -- queued delivered parked dropped
    receipts   TEXT NOT NULL DEFAULT '[]',      -- JSON: the platform's id for each part sent
    error      TEXT,                    -- why it is parked, or waiting
    unread     INTEGER NOT NULL,        -- still to be shown to the conversation's next turn
    created_at INTEGER NOT NULL
);
CREATE INDEX _enso_outbox_by_state ON _enso_outbox (state, chat, id) WHERE state <> 'delivered';
CREATE INDEX _enso_outbox_unread ON _enso_outbox (chat) WHERE unread;
CREATE INDEX _enso_outbox_by_turn ON _enso_outbox (turn_id) WHERE turn_id IS NOT NULL;
CREATE UNIQUE INDEX _enso_outbox_by_key ON _enso_outbox (source, action_key)
    WHERE action_key IS NOT NULL;

-- ==== Jobs ====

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

-- ==== Beats ====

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

-- ==== Memory ====

-- A forgotten message or summary keeps its row, emptied and with no workspace. A cursor that
-- points at it then still works, and neither a retry nor a second import brings it back.

CREATE TABLE _enso_messages (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace    TEXT,                  -- where its conversation was bound when it was said
    conversation TEXT NOT NULL,
    external_id  TEXT NOT NULL,
    transport    TEXT NOT NULL,         -- with channel, empty for an import from elsewhere
    channel      TEXT NOT NULL,
    sender       TEXT NOT NULL,
    role         TEXT NOT NULL,         -- user assistant
    at           INTEGER NOT NULL,
    turn_id      INTEGER,
    pending      INTEGER NOT NULL,      -- still to be read by the job that writes episodes
    words        INTEGER NOT NULL,      -- these three let the ranker leave the text unread
    asks         INTEGER NOT NULL,
    tells_time   INTEGER NOT NULL,
    text         TEXT NOT NULL,
    UNIQUE (conversation, external_id)
);
CREATE INDEX _enso_messages_by_time ON _enso_messages (at);
CREATE INDEX _enso_messages_by_workspace ON _enso_messages (workspace, at);
CREATE INDEX _enso_messages_by_conversation ON _enso_messages (conversation, at);
CREATE INDEX _enso_messages_pending ON _enso_messages (id) WHERE pending;

-- Episodes and notes.
CREATE TABLE _enso_summaries (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    kind      TEXT NOT NULL,            -- episode note
    workspace TEXT,
    name      TEXT,                     -- a note's id, chosen by its agent
    revision  INTEGER NOT NULL,
    at        INTEGER NOT NULL,         -- an episode's last message, a note's first save
    topic     TEXT NOT NULL,
    summary   TEXT NOT NULL,
    UNIQUE (workspace, name)
);
CREATE INDEX _enso_summaries_by_time ON _enso_summaries (kind, at);

CREATE TABLE _enso_citations (
    summary INTEGER NOT NULL REFERENCES _enso_summaries,
    message INTEGER NOT NULL REFERENCES _enso_messages,
    PRIMARY KEY (summary, message)
) WITHOUT ROWID;
CREATE INDEX _enso_citations_by_message ON _enso_citations (message);

-- The order of a search's best results, which its later pages follow. Never the query.
CREATE TABLE _enso_rankings (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    kind   TEXT NOT NULL,
    newest INTEGER NOT NULL,            -- the last id that existed then
    ids    TEXT NOT NULL                -- JSON
);

-- Both are fed tokens by memory/words.py. FTS5's own ways to delete securely, and tokenizers
-- written in Python, would make the file unreadable to stock SQLite 3.40.
CREATE VIRTUAL TABLE _enso_messages_index USING fts5(
    tokens, content='', detail=none, tokenize='porter ascii'
);
CREATE VIRTUAL TABLE _enso_summaries_index USING fts5(
    tokens, content='', tokenize='porter ascii'
);

-- ==== Tables ====

-- What the owner's tables are for. Their schemas are always read from SQLite itself.
CREATE TABLE _enso_tables (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    title TEXT NOT NULL,
    description TEXT NOT NULL
) STRICT;

-- ==== Tasks ====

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
