-- The work that has read mail, or that such work has started, and so has fewer ways out.
CREATE TABLE _enso_exposed (
    subject TEXT PRIMARY KEY,  -- turn:ID, run:ID, session:ID, job:NAME, beat:REF or task:REF
    at      INTEGER NOT NULL
) WITHOUT ROWID;
