-- An event stays until it is settled: by a run that did its work, or by the owner. Its `run_id` is
-- its latest run, and NULL while it waits. One whose run has ended with no plan to go on has failed.
ALTER TABLE _enso_job_events ADD COLUMN settled INTEGER NOT NULL DEFAULT 0;
ALTER TABLE _enso_job_events ADD COLUMN prerun_output TEXT;  -- once its prerun has passed
ALTER TABLE _enso_job_events ADD COLUMN tries INTEGER NOT NULL DEFAULT 0;  -- that could not begin
ALTER TABLE _enso_job_events ADD COLUMN retry_at INTEGER;
ALTER TABLE _enso_runs ADD COLUMN event_id INTEGER;

UPDATE _enso_runs SET event_id = event.id
FROM _enso_job_events AS event WHERE event.run_id = _enso_runs.id;

-- An event was not handed on to the run that went on with it, so that one counts as its end.
UPDATE _enso_job_events SET settled = 1 WHERE run_id IN (
    SELECT id FROM _enso_runs
    WHERE status = 'ok' OR (status = 'no_work' AND note NOT LIKE '%Python traceback%')
       OR (error LIKE '%The run goes on then%'
           AND id NOT IN (SELECT stopped_id FROM _enso_continuations WHERE kind = 'job')));

CREATE INDEX _enso_job_events_unsettled ON _enso_job_events (job, id) WHERE NOT settled;
CREATE INDEX _enso_runs_by_event ON _enso_runs (event_id, id) WHERE event_id IS NOT NULL;
