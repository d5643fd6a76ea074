-- A beat's runs join those of jobs. Their `job` is empty, and they get new ids.
ALTER TABLE _enso_runs ADD COLUMN beat_id INTEGER REFERENCES _enso_beats ON DELETE CASCADE;
ALTER TABLE _enso_runs ADD COLUMN revision INTEGER;  -- of the beat
ALTER TABLE _enso_runs ADD COLUMN settled INTEGER NOT NULL DEFAULT 0;
ALTER TABLE _enso_runs ADD COLUMN superseded INTEGER NOT NULL DEFAULT 0;
CREATE INDEX _enso_runs_by_beat ON _enso_runs (beat_id, id) WHERE beat_id IS NOT NULL;
CREATE UNIQUE INDEX _enso_runs_of_beat_open ON _enso_runs (beat_id)
WHERE beat_id IS NOT NULL AND ended_at IS NULL;

CREATE TEMP TABLE _enso_last_run AS
SELECT coalesce((SELECT seq FROM sqlite_sequence WHERE name = '_enso_runs'), 0) AS id;
INSERT INTO _enso_runs (id, job, workspace, trigger, status, owner, started_at, ended_at,
                        duration_ms, late, agent, error, output, refused,
                        beat_id, revision, settled, superseded)
SELECT run.id + (SELECT id FROM temp._enso_last_run), '', workspace, 'schedule', status, owner,
       started_at, ended_at, max(0, ended_at - started_at), 0, agent, error, output, refused,
       beat_id, run.revision, settled, superseded
FROM _enso_beat_runs AS run JOIN _enso_beats AS beat ON beat.id = beat_id;
DROP TABLE _enso_beat_runs;

-- A plan to go on says where, and for whom.
ALTER TABLE _enso_continuations ADD COLUMN workspace TEXT NOT NULL DEFAULT '';
ALTER TABLE _enso_continuations ADD COLUMN repository TEXT NOT NULL DEFAULT '';
ALTER TABLE _enso_continuations ADD COLUMN account TEXT NOT NULL DEFAULT '';
UPDATE _enso_buttons
SET subject = 'continuation:beat:' || (substr(subject, 19) + (SELECT id FROM temp._enso_last_run))
WHERE subject LIKE 'continuation:beat:%';
-- By way of negative ids, so that no row meets another's old one.
UPDATE _enso_continuations SET stopped_id = -stopped_id - (SELECT id FROM temp._enso_last_run)
WHERE kind = 'beat';
UPDATE _enso_continuations SET stopped_id = -stopped_id WHERE kind = 'beat';
DROP TABLE temp._enso_last_run;
UPDATE _enso_continuations SET workspace = run.workspace
FROM _enso_runs AS run WHERE kind <> 'chat' AND run.id = stopped_id;
UPDATE _enso_continuations
SET workspace = turn.workspace, repository = turn.repository,
    account = (message ->> '$.origin.transport') || ':' || (message ->> '$.origin.user_id')
FROM _enso_turns AS turn WHERE kind = 'chat' AND turn.id = stopped_id;

-- A turn that repeats or continues another runs where that one did.
ALTER TABLE _enso_turns ADD COLUMN is_placed INTEGER NOT NULL DEFAULT 0;
UPDATE _enso_turns SET is_placed = 1, repository = plan.repository
FROM _enso_continuations AS plan WHERE plan.turn_id = _enso_turns.id AND state = 'queued';

-- Operations are no longer named after their modules.
WITH renamed (old, new) AS (VALUES
    ('service.actions.run_job', 'jobs.run_now'),
    ('service.actions.retry_job', 'jobs.retry'),
    ('service.actions.set_enabled', 'jobs.set_enabled'),
    ('service.actions.approve_task', 'tasks.approve'),
    ('service.actions.return_task', 'tasks.return'),
    ('service.actions.retry_task', 'tasks.retry'),
    ('runs.continuations.cancel', 'runs.cancel'))
UPDATE _enso_buttons SET action = json_set(action, '$.operation', new)
FROM renamed WHERE action ->> 'operation' = old;

-- The offline agent once arranged a reminder as a beat for itself to carry out.
UPDATE _enso_beats SET reminder = 1, instructions = 'Reminder: ' || substr(instructions, 30)
WHERE agent ->> 'provider' = 'offline' AND instructions LIKE 'Send the user this reminder: %';

-- The sweep is recorded as [time, trusted time]. A home that has had none starts from the last
-- tick, so that a wrong clock cannot expire anything at once.
UPDATE _enso_marks SET value = json_remove(value, '$[0]') WHERE name = 'retention:swept';
INSERT OR IGNORE INTO _enso_marks
SELECT 'retention:swept', json_array(unixepoch(value) * 1000, unixepoch(value) * 1000)
FROM _enso_marks WHERE name = 'jobs.last_tick' AND unixepoch(value) IS NOT NULL;
