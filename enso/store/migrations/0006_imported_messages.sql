-- A message from another assistant has that assistant as its transport, and no channel. A forked
-- conversation repeats it under the same id, which this index finds.
CREATE INDEX _enso_messages_imported ON _enso_messages (transport, external_id, at)
    WHERE channel = '';
