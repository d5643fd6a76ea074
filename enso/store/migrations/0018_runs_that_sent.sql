-- A job that delivers its final answer does not if its run has sent a message already.
ALTER TABLE _enso_runs ADD COLUMN has_sent INTEGER NOT NULL DEFAULT 0;
