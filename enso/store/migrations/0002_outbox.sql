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
