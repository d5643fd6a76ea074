"""enso.db: one writer, pooled readers, numbered migrations."""

from enso.store.database import Database, StorageError
from enso.store.rows import fetch, fetch_one, scalar
from enso.store.wakeups import after_commit

__all__ = ["Database", "StorageError", "after_commit", "fetch", "fetch_one", "scalar"]
