-- A command that is carried out after its message is stored has its name here. One that waits for
-- no turn is in the state `pending` until then.
ALTER TABLE _enso_turns ADD COLUMN command TEXT NOT NULL DEFAULT '';
CREATE INDEX _enso_turns_pending ON _enso_turns (id) WHERE state = 'pending';

-- The repositories that each conversation has worked in. At most one of them is chosen.
CREATE TABLE _enso_repositories (
    conversation TEXT NOT NULL,
    path         TEXT NOT NULL,         -- with its links resolved
    is_chosen    INTEGER NOT NULL,
    chosen_at    INTEGER NOT NULL,
    PRIMARY KEY (conversation, path)
) WITHOUT ROWID;

-- Where a turn ran. Here and below it is empty for the workspace's own folder.
ALTER TABLE _enso_turns ADD COLUMN repository TEXT NOT NULL DEFAULT '';

-- A conversation has sessions of its own in each repository.
CREATE TABLE _enso_sessions_by_folder (
    conversation TEXT NOT NULL,
    provider     TEXT NOT NULL,
    workspace    TEXT NOT NULL,
    id           TEXT NOT NULL,
    totals       TEXT NOT NULL,         -- JSON: the provider's running counters at the last turn
    repository   TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (conversation, repository, provider)
);  -- With a rowid, or SQLite 3.40's integrity check finds faults that are not there.
INSERT INTO _enso_sessions_by_folder SELECT *, '' FROM _enso_sessions;
DROP TABLE _enso_sessions;
ALTER TABLE _enso_sessions_by_folder RENAME TO _enso_sessions;

-- Each session that a chat has used, also after `clear` or `desk`.
CREATE TABLE _enso_known_sessions (
    provider     TEXT NOT NULL,
    id           TEXT NOT NULL,
    first_turn   INTEGER NOT NULL,      -- it gives the folder, the conversation and a title
    updated_at   INTEGER NOT NULL,
    totals       TEXT NOT NULL,         -- JSON
    context      TEXT,                  -- JSON: how full its context is, if the provider said
    instructions TEXT NOT NULL DEFAULT '',  -- the digest of those that it was given in a repository
    PRIMARY KEY (provider, id)
) WITHOUT ROWID;
