-- The tokens that a session has gained since it began or was compacted.
ALTER TABLE _enso_known_sessions ADD COLUMN growth INTEGER NOT NULL DEFAULT 0;
UPDATE _enso_known_sessions SET growth = coalesce(context ->> 'tokens', 0);
