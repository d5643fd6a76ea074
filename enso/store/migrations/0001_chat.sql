-- Instants are Unix milliseconds. Stock SQLite 3.40 must be able to read all of this.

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
