-- The home's zone when next_at was worked out. Until it is set, `timezone` may be only a copy of it.
ALTER TABLE _enso_beats ADD COLUMN home_zone TEXT;
ALTER TABLE _enso_beats ADD COLUMN watch TEXT;

-- What a beat's watched command printed last.
CREATE TABLE _enso_beat_baselines (
    beat_id INTEGER PRIMARY KEY REFERENCES _enso_beats ON DELETE CASCADE,
    command TEXT NOT NULL,
    output  TEXT NOT NULL
);
