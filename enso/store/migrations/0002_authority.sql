-- Grants, questions, refusals, and one record of what the owner has been told.

-- What an agent may do without asking.
CREATE TABLE _enso_grants (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    scope      TEXT NOT NULL,           -- workspace:NAME repository:PATH job:NAME beat:REF
    rule       TEXT NOT NULL,
    exact      INTEGER NOT NULL,        -- a shell rule that covers no further words
    created_at INTEGER NOT NULL,
    UNIQUE (scope, rule, exact)
);

-- A row of the kind `question` has buttons until its verdict has been shown in their place.
ALTER TABLE _enso_outbox ADD COLUMN buttons TEXT;  -- JSON
ALTER TABLE _enso_outbox ADD COLUMN verdict TEXT;
CREATE INDEX _enso_outbox_with_buttons ON _enso_outbox (id) WHERE buttons IS NOT NULL;

ALTER TABLE _enso_runs ADD COLUMN refused TEXT NOT NULL DEFAULT '[]';       -- JSON
ALTER TABLE _enso_beat_runs ADD COLUMN refused TEXT NOT NULL DEFAULT '[]';  -- JSON
ALTER TABLE _enso_beats ADD COLUMN allow TEXT NOT NULL DEFAULT '[]';        -- JSON

-- The last notice on each subject, so that it is not repeated.
CREATE TABLE _enso_notices (
    subject  TEXT PRIMARY KEY,
    occasion TEXT NOT NULL,
    told_at  INTEGER NOT NULL
) WITHOUT ROWID;

INSERT INTO _enso_notices
SELECT 'job:' || name, alert, coalesce(alerted_at, 0) FROM _enso_jobs WHERE alert <> '';
INSERT INTO _enso_notices
SELECT replace(replace(name, 'told:', ''), ':announced', ''), value, 0 FROM _enso_marks
WHERE name IN ('told:config', 'told:update', 'budget:announced') AND value <> '';
ALTER TABLE _enso_jobs DROP COLUMN alert;
ALTER TABLE _enso_jobs DROP COLUMN alerted_at;
