ALTER TABLE _enso_beats ADD COLUMN on_mail TEXT;

-- The short ids by which callers know messages. An id follows its message when Enso moves it.
CREATE TABLE _enso_mail_ids (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    account  TEXT NOT NULL,
    folder   TEXT NOT NULL,
    validity INTEGER NOT NULL,
    uid      INTEGER NOT NULL,
    moved    TEXT,  -- its fingerprint once Enso has moved it, so that it is never new mail again
    used_at  INTEGER NOT NULL
);
CREATE INDEX _enso_mail_ids_by_location ON _enso_mail_ids (account, folder, validity, uid);
CREATE INDEX _enso_mail_ids_moved ON _enso_mail_ids (moved) WHERE moved IS NOT NULL;

-- What Enso has sent or is to send. The text is blanked once it is no longer needed.
CREATE TABLE _enso_mail_letters (
    message_id  TEXT PRIMARY KEY,
    account     TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    state       TEXT NOT NULL,  -- held | sending unfiled | sent unknown
    at          INTEGER NOT NULL,
    draft       TEXT,
    recipients  TEXT NOT NULL,  -- JSON
    bcc         TEXT NOT NULL,  -- JSON
    shown       TEXT NOT NULL,
    content     TEXT NOT NULL
);

CREATE TABLE _enso_mail_cursors (
    listener TEXT NOT NULL,  -- job:NAME or beat:REF
    account  TEXT NOT NULL,
    since    INTEGER NOT NULL,
    validity INTEGER,
    next_uid INTEGER NOT NULL,
    hour     INTEGER NOT NULL,
    taken    INTEGER NOT NULL,
    PRIMARY KEY (listener, account)
) WITHOUT ROWID;
