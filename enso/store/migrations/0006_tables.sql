-- What the owner's tables are for. Their schemas are always read from SQLite itself.
CREATE TABLE _enso_tables (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    title TEXT NOT NULL,
    description TEXT NOT NULL
) STRICT;
