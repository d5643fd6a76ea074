-- What another assistant called an imported chat.
CREATE TABLE _enso_titles (
    conversation TEXT PRIMARY KEY,
    title TEXT NOT NULL
);

-- A title is made from what was said, so it goes when any of that is forgotten.
CREATE TRIGGER _enso_titles_forgotten AFTER UPDATE OF workspace ON _enso_messages
WHEN new.workspace IS NULL
BEGIN
    DELETE FROM _enso_titles WHERE conversation = new.conversation;
END;
