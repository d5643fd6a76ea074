-- Words that are searched with an episode or a note, but never shown.
ALTER TABLE _enso_summaries ADD COLUMN cues TEXT NOT NULL DEFAULT '[]';
-- The revision that they were written for. The memory job renews those of a later one.
ALTER TABLE _enso_summaries ADD COLUMN cued INTEGER NOT NULL DEFAULT 0;

-- What an episode or a note said before a correction, if some turn was given that.
CREATE TABLE _enso_revisions (
    summary  INTEGER NOT NULL REFERENCES _enso_summaries,
    revision INTEGER NOT NULL,
    text     TEXT NOT NULL,
    sources  TEXT NOT NULL,             -- JSON: the messages that it cited
    PRIMARY KEY (summary, revision)
);
