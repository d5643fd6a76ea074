-- What a chat turn was refused, as a run has it.
ALTER TABLE _enso_turns ADD COLUMN refused TEXT NOT NULL DEFAULT '[]';  -- JSON
CREATE INDEX _enso_turns_refused ON _enso_turns (id) WHERE refused <> '[]';
CREATE INDEX _enso_runs_refused ON _enso_runs (id) WHERE refused <> '[]';

-- The input that a run was given by hand, unless it was an event's, so that a retry has it too.
ALTER TABLE _enso_runs ADD COLUMN input TEXT NOT NULL DEFAULT '';
