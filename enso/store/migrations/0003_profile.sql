-- A pinned note is part of its workspace's profile.
ALTER TABLE _enso_summaries ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0;
CREATE INDEX _enso_summaries_pinned ON _enso_summaries (workspace, id) WHERE pinned;

-- The chat replies that have listed a note, which are blanked when it is forgotten.
CREATE TABLE _enso_listings (
    summary INTEGER NOT NULL REFERENCES _enso_summaries,
    turn_id INTEGER NOT NULL,
    PRIMARY KEY (summary, turn_id)
) WITHOUT ROWID;

-- What a chat session already holds of memory, so that nothing is put into it twice.
CREATE TABLE _enso_session_memory (
    conversation TEXT NOT NULL,
    provider     TEXT NOT NULL,
    began_after  INTEGER NOT NULL,      -- the last message's id when the session began
    shown        TEXT NOT NULL,         -- JSON: the ids of what its prompts have quoted
    PRIMARY KEY (conversation, provider)
) WITHOUT ROWID;
