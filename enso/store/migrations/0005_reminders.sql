-- Reminders, quiet hours and missed slots.

-- A reminder is a beat that sends its instructions as they are, and starts no agent.
ALTER TABLE _enso_beats ADD COLUMN reminder INTEGER NOT NULL DEFAULT 0;

-- A queued message that waits for the end of quiet hours, while later ones pass it.
ALTER TABLE _enso_outbox ADD COLUMN held INTEGER NOT NULL DEFAULT 0;
DROP INDEX _enso_outbox_by_state;
CREATE INDEX _enso_outbox_by_state ON _enso_outbox (state, chat, held, id)
    WHERE state <> 'delivered';

-- Slots that a job did not run. A row lasts until the scheduler has reported it.
CREATE TABLE _enso_missed_slots (
    id        INTEGER PRIMARY KEY,
    job       TEXT NOT NULL,
    since     INTEGER NOT NULL,         -- the slots are later than this
    last      INTEGER NOT NULL,
    reason    TEXT NOT NULL,
    ran_since INTEGER NOT NULL          -- a later slot was still in time, and the job ran for it
);
