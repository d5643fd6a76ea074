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
