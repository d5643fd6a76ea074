"""Turning new exchanges into episodes: what the bundled job reads, and what it writes."""

import apsw
from attrs import Factory, evolve, frozen

from enso.core.errors import EnsoError
from enso.memory import fields
from enso.memory.access import as_caller
from enso.memory.model import Message
from enso.memory.store import messages, summaries
from enso.operations import ROUTINE, Env, operation
from enso.store.marks import get_mark, set_mark

JOB = "enso-memory"
# A batch must fit in what an agent CLI shows of a command's output.
BATCH_MESSAGES, BATCH_CHARACTERS, MESSAGE_CHARACTERS = 60, 16_000, 2000
_PINNED = "memory:run"


@frozen
class Pending:
    workspace: str | None = None


@frozen
class Batch:
    workspace: str | None = None
    through: int | None = None
    remaining: int = 0  # In this workspace, after these.
    messages: list[dict[str, object]] = Factory(list)


@frozen
class Episode:
    topic: str = fields.text("What it was about.", fields.MAX_TOPIC)
    summary: str = fields.text("What happened.", fields.MAX_SUMMARY)
    source_messages: list[int] = fields.ids("The messages it rests on.", BATCH_MESSAGES + 1)


@frozen
class Record:
    through: int
    episodes: list[Episode]


@frozen
class Recorded:
    workspace: str
    episodes: list[str]
    handled: int
    remaining: int


@operation("memory.episodes.pending", effect=ROUTINE)
async def pending(request: Pending, env: Env) -> Batch:
    """Return one workspace's oldest exchanges that have no episode yet, or none with memory off."""
    if not env.config.memory.enabled:
        return Batch()
    workspace = await _own_workspace(env) or request.workspace
    if request.workspace not in (None, workspace):
        raise EnsoError(f"This turn or run may only summarize {workspace}.")
    return await env.db.read(_batch, workspace)


@operation("memory.episodes.record", effect=ROUTINE)
async def record(request: Record, env: Env) -> Recorded:
    """Store a batch's episodes and mark all of it as handled, or do neither."""
    return await env.db.write(_record, request, await _own_workspace(env))


async def _own_workspace(env: Env) -> str | None:
    """The only workspace the caller may summarize; None for the operator, who may do any."""
    reader = await as_caller(env)
    if env.caller.get("JOB") == JOB:
        return await env.db.write(_pin, env.caller.get("RUN_ID") or "") or reader.workspace
    return reader.workspace


def _pin(db: apsw.Connection, run: str) -> str | None:
    """Tie a run of the job to the first workspace that it reads, so its agent cannot mix two up."""
    pinned_run, _, workspace = (get_mark(db, _PINNED) or "").partition(" ")
    if run and run == pinned_run:
        return workspace
    oldest = messages.oldest_pending_workspace(db)
    if oldest:
        set_mark(db, _PINNED, f"{run} {oldest}")
    return oldest


def _batch(db: apsw.Connection, workspace: str | None) -> Batch:
    workspace = workspace or messages.oldest_pending_workspace(db)
    if workspace is None:
        return Batch()
    taken: list[Message] = []
    for message in messages.pending(db, workspace, BATCH_MESSAGES + 1):
        size = sum(len(each.text) for each in taken)
        is_full = len(taken) >= BATCH_MESSAGES or size >= BATCH_CHARACTERS
        if is_full and (taken[-1].role, message.role) != ("user", "assistant"):
            break  # Never between a request and its reply.
        taken.append(evolve(message, text=_cut(message.text)))
    shown = ("id", "conversation", "sender", "role", "at", "text")
    return Batch(
        workspace,
        taken[-1].id if taken else None,
        messages.count_pending(db, workspace) - len(taken),
        [{name: getattr(message, name) for name in shown} for message in taken],
    )


def _cut(text: str) -> str:
    half = MESSAGE_CHARACTERS // 2
    if len(text) <= MESSAGE_CHARACTERS:
        return text
    return f"{text[:half]} […] {text[-half:]}"


def _record(db: apsw.Connection, request: Record, own: str | None) -> Recorded:
    last = next(iter(messages.get(db, [request.through])), None)
    if last:
        batch = _batch(db, own or last.workspace)
    else:
        batch = Batch()
    offered = {message["id"] for message in batch.messages}
    if batch.workspace is None or request.through not in offered:
        raise EnsoError(
            f"through: message {request.through} is not in the pending batch.",
            hint="It may be recorded already. Read the batch again: enso memory pending",
        )
    handled = messages.settle(db, batch.workspace, request.through)
    refs = [_add(db, batch.workspace, episode, handled) for episode in request.episodes]
    remaining = messages.count_pending(db, batch.workspace)
    return Recorded(batch.workspace, refs, len(handled), remaining)


def _add(db: apsw.Connection, workspace: str, episode: Episode, handled: set[int]) -> str:
    sources = episode.source_messages
    outside = sorted(set(sources) - handled)
    if outside:
        raise EnsoError(
            f"The episode {episode.topic!r} cites {', '.join(map(str, outside))}, outside this "
            "batch. Nothing was recorded.",
            hint="Cite only ids that `enso memory pending` shows.",
        )
    at = max(message.at for message in messages.get(db, sources))
    return f"E{summaries.add(db, workspace, None, at, episode.topic, episode.summary, sources)}"
