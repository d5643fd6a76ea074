"""enso.db: one writer, pooled readers, numbered migrations."""

from enso.store.database import Database, StorageError
from enso.store.rows import fetch, fetch_one, scalar

__all__ = ["Database", "StorageError", "fetch", "fetch_one", "scalar"]
