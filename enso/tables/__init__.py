"""The owner's own SQLite tables in enso.db, and the catalog that lets an agent find them."""
