-- One-use codes that let a guest in. Who is a guest now is in config.json.

CREATE TABLE _enso_invitations (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    digest      TEXT NOT NULL UNIQUE,   -- of the code, which is shown once and never stored
    transport   TEXT NOT NULL,
    workspace   TEXT NOT NULL,
    expires_at  INTEGER NOT NULL,
    guest       TEXT,                   -- JSON: the origin of whoever sent the code first
    welcomed_at INTEGER
);
