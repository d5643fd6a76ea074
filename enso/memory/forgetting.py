"""Making removed text absent from the database's files, a step at a time so that chat goes on."""

import shutil

import trio

from enso.core.errors import EnsoError
from enso.engine import Env
from enso.memory.store import erasing, index

PATIENCE = 30.0  # Seconds to wait for other readers of the database.


async def sweep(env: Env, *indexes: str) -> None:
    """Erase removed text from the search indexes, the write-ahead log and updates' snapshots.

    SQLite zeroes freed pages by itself. Cancelling leaves the text unfindable but perhaps still in
    the file; forgetting it again finishes the work.
    """
    if not env.admission.is_sealed:  # Only an update that is under way needs its snapshot.
        for kind in ("backup", "failed"):
            for copy in env.home.runtime.glob(f"operations/*/{kind}"):
                await trio.to_thread.run_sync(shutil.rmtree, copy)
    for name in indexes * 2:  # `start_merge` says why twice.
        await env.db.write(index.start_merge, name)
        while await env.db.write(index.merge_some, name):
            continue
    deadline = trio.current_time() + PATIENCE
    while not await env.db.maintain(erasing.empty_log):
        if trio.current_time() > deadline:
            raise EnsoError(
                "It can no longer be recalled, but its text is still in enso.db's log, because "
                "another program is in the middle of reading the database.",
                hint="Close that program, then forget it again.",
            )
        await trio.sleep(0.2)
