-- Buttons that outlast a restart.

-- A row lasts until its message is decided. The other buttons of a message go when one is pressed.
CREATE TABLE _enso_buttons (
    data       TEXT PRIMARY KEY,        -- random; the platform sends it back with a press
    message_id INTEGER NOT NULL REFERENCES _enso_outbox ON DELETE CASCADE,
    action     TEXT NOT NULL,           -- JSON: the label, the operation and its arguments
    subject    TEXT NOT NULL,           -- what the message is about, for withdrawing its buttons
    user_id    TEXT,                    -- the only person who may press it, if there is one
    state      TEXT NOT NULL DEFAULT 'open'  -- open pressed started
) WITHOUT ROWID;
CREATE INDEX _enso_buttons_by_message ON _enso_buttons (message_id);
CREATE INDEX _enso_buttons_by_subject ON _enso_buttons (subject);
CREATE INDEX _enso_buttons_pressed ON _enso_buttons (state) WHERE state <> 'open';
