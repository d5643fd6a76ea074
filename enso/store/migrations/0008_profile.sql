-- A pinned note is part of its workspace's profile.
ALTER TABLE _enso_summaries ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0;
CREATE INDEX _enso_summaries_pinned ON _enso_summaries (workspace, id) WHERE pinned;

-- The chat replies that have listed a note, which are blanked when it is forgotten.
CREATE TABLE _enso_listings (
    summary INTEGER NOT NULL REFERENCES _enso_summaries,
    turn_id INTEGER NOT NULL,
    PRIMARY KEY (summary, turn_id)
) WITHOUT ROWID;

-- What memory put into each turn's prompt, so that no session is given anything twice.
CREATE TABLE _enso_briefings (
    turn_id  INTEGER PRIMARY KEY,
    session  TEXT NOT NULL,             -- the provider's id; empty unless the turn succeeded
    profile  TEXT NOT NULL,             -- JSON: notes with their revisions, as "N7.1"
    recalled TEXT NOT NULL              -- JSON: the same, episodes, and messages as "42"
);
CREATE INDEX _enso_briefings_by_session ON _enso_briefings (session, turn_id);
