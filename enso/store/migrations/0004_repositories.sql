-- A command that is carried out after its message is stored has its name here. One that waits for
-- no turn is in the state `pending` until then.
ALTER TABLE _enso_turns ADD COLUMN command TEXT NOT NULL DEFAULT '';
CREATE INDEX _enso_turns_pending ON _enso_turns (id) WHERE state = 'pending';
