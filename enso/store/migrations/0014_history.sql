-- A deed is all that one turn, run, command or undo has changed.
CREATE TABLE _enso_deeds (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    doer         TEXT NOT NULL UNIQUE,  -- turn:ID or run:ID, or else made up for one command
    workspace    TEXT NOT NULL,
    conversation TEXT NOT NULL,
    at           INTEGER NOT NULL,
    is_guarded   INTEGER NOT NULL,  -- whether an agent needs consent to undo it
    is_undone    INTEGER NOT NULL DEFAULT 0,
    undoes       INTEGER,
    undoing_in   TEXT  -- the process that is at it, until the undo is through
);
CREATE INDEX _enso_deeds_by_conversation ON _enso_deeds (conversation, id);
CREATE INDEX _enso_deeds_unfinished ON _enso_deeds (id) WHERE undoing_in IS NOT NULL;

-- One thing's state before and after. NULL stands for its absence. A file's state names its
-- contents, which are kept in runtime/history.
CREATE TABLE _enso_edits (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    deed    INTEGER NOT NULL REFERENCES _enso_deeds ON DELETE CASCADE,
    at      INTEGER NOT NULL,
    kind    TEXT NOT NULL,
    label   TEXT NOT NULL,
    root    TEXT NOT NULL,
    subject TEXT NOT NULL,
    before  TEXT,
    after   TEXT
);
CREATE INDEX _enso_edits_by_deed ON _enso_edits (deed, id);
CREATE INDEX _enso_edits_by_subject ON _enso_edits (kind, root, subject, id);
