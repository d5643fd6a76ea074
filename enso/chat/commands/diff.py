"""The command `diff`."""

from pathlib import Path

import trio

from enso.chat import uncommitted
from enso.chat.commands.base import Command, Result, prefix_of
from enso.chat.commands.repository import folder_of
from enso.chat.model import ChatTurn
from enso.core.errors import EnsoError
from enso.core.files import write_atomic
from enso.core.text import as_code, backticks_for, count
from enso.engine import Env
from enso.outbox import files

MAX_INLINE = 3000  # Characters. A longer diff is sent as a file.


@Command("diff", "show the repository's uncommitted change")
async def diff(env: Env, turn: ChatTurn) -> Result:
    if not turn.repository:
        return Result(f"No repository is chosen here. Send `{prefix_of(turn)}repo PATH` first.")
    root = folder_of(env.home, turn)
    found = await uncommitted.uncommitted(root)
    if not found.files:
        return Result(f"Nothing is uncommitted in {as_code(root.name)}.")
    heading = f"Uncommitted in {as_code(root.name)}, {uncommitted.summary(found.files)}"
    if found.unread:
        heading += f"\n\nThe diff leaves out {count(len(found.unread), 'file')}, for size."
    if not found.patch:
        return Result(heading)
    patch = found.patch
    if len(patch) > MAX_INLINE:
        return Result(heading, file=await _as_file(env, turn, f"{root.name}.diff", f"{patch}\n"))
    fence = backticks_for(patch, 3)
    return Result(f"{heading}\n\n{fence}diff\n{patch}\n{fence}")


async def _as_file(env: Env, turn: ChatTurn, name: str, text: str) -> Path:
    transports = env.parts.transports
    limit = transports.get(turn.message.origin.transport).max_upload
    content = text.encode()
    if limit and len(content) > limit:
        raise EnsoError(f"The diff is {len(content):,} bytes, and this chat takes {limit:,}.")
    path = env.home.cache / "diffs" / name
    await trio.to_thread.run_sync(write_atomic, path, content, 0o600)
    if not limit:  # A terminal is only told where it is.
        return path
    copy = await trio.to_thread.run_sync(files.keep, env.home, path)
    await trio.Path(path).unlink()
    return copy
