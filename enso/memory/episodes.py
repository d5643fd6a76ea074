"""Turning new exchanges into episodes and notes: what the bundled job reads, and what it writes."""

import apsw
from attrs import Factory, evolve, frozen

from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.history.keeping import doer_of
from enso.history.model import Doer
from enso.memory import fields, reviewing
from enso.memory.access import as_caller
from enso.memory.model import Message, Reader
from enso.memory.notes import pinned_changes
from enso.memory.store import messages, summaries
from enso.operations import ROUTINE, Change, Env, operation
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
    through: int | None = None  # It is 0 for a batch that only asks for cues.
    remaining: int = 0  # In this workspace, after these.
    messages: list[dict[str, object]] = Factory(list)
    notes: list[dict[str, object]] = Factory(list)


@frozen
class Episode:
    topic: str = fields.text("What it was about.", fields.MAX_TOPIC)
    summary: str = fields.text("What happened.", fields.MAX_SUMMARY)
    source_messages: list[int] = fields.ids("The messages it rests on.", BATCH_MESSAGES + 1)
    cues: list[str] | None = fields.cues()


@frozen
class Record:
    through: int
    episodes: list[Episode]
    notes: list[reviewing.Fact] = Factory(list)
    cues: list[reviewing.Cues] = Factory(list)


@frozen
class Recorded:
    workspace: str
    episodes: list[str]
    notes: list[str]
    cued: int
    handled: int
    remaining: int


@operation("memory.episodes.pending", effect=ROUTINE)
async def pending(request: Pending, env: Env) -> Batch:
    """Return one workspace's oldest exchanges that have no episode yet, with some of its notes.

    With memory off there are none.
    """
    if not env.config.memory.enabled:
        return Batch()
    workspace = await _own_workspace(env) or request.workspace
    if request.workspace not in (None, workspace):
        raise EnsoError(f"This turn or run may only summarize {workspace}.")
    return await env.db.write(_offer, workspace, env.config)


async def _record_changes(request: Record, env: Env) -> list[Change]:
    workspace = await _own_workspace(env) or ""
    changes = []
    for fact in request.notes:
        old = await env.db.read(summaries.find_note, workspace, fact.id)
        text = f"{fact.topic}: {fact.summary}"
        changes += await pinned_changes(bool(old and old.pinned), text, env)
    return changes


@operation("memory.episodes.record", effect=_record_changes)
async def record(request: Record, env: Env) -> Recorded:
    """Store a batch's episodes, notes and cues and mark all of it as handled, or do neither."""
    own = await _own_workspace(env)
    return await env.db.write(_record, request, own, env.config, await doer_of(env))


async def _own_workspace(env: Env) -> str | None:
    """The only workspace the caller may summarize; None for the operator, who may do any."""
    reader = await as_caller(env)
    if env.caller.get("JOB") == JOB:
        run = env.caller.get("RUN_ID") or ""
        return await env.db.write(_pin, run, env.config) or reader.workspace
    return reader.workspace


def _pin(db: apsw.Connection, run: str, config: Config) -> str | None:
    """Tie a run of the job to the first workspace that it reads, so its agent cannot mix two up."""
    pinned_run, _, workspace = (get_mark(db, _PINNED) or "").partition(" ")
    if run and run == pinned_run:
        return workspace
    oldest = _next_workspace(db, config)
    if oldest:
        set_mark(db, _PINNED, f"{run} {oldest}")
    return oldest


def _next_workspace(db: apsw.Connection, config: Config) -> str | None:
    """The one whose exchanges have waited longest, or else one whose notes need cues."""
    return messages.oldest_pending_workspace(db) or _needing_cues(db, config)


def _needing_cues(db: apsw.Connection, config: Config) -> str | None:
    for name in summaries.workspaces_with_notes(db):
        if summaries.without_cues(db, Reader.of(name, config), 1):
            return name
    return None


def _offer(db: apsw.Connection, workspace: str | None, config: Config) -> Batch:
    workspace = workspace or _next_workspace(db, config)
    if workspace is None:
        return Batch()
    taken = _take(db, workspace)
    notes = reviewing.offer(db, Reader.of(workspace, config), taken)
    if not taken:
        return Batch(workspace, 0 if notes else None, notes=notes)
    shown = ("id", "conversation", "sender", "role", "at", "text")
    return Batch(
        workspace,
        taken[-1].id,
        messages.count_pending(db, workspace) - len(taken),
        [{name: getattr(message, name) for name in shown} for message in taken],
        notes,
    )


def _take(db: apsw.Connection, workspace: str) -> list[Message]:
    taken: list[Message] = []
    for message in messages.pending(db, workspace, BATCH_MESSAGES + 1):
        size = sum(len(each.text) for each in taken)
        is_full = len(taken) >= BATCH_MESSAGES or size >= BATCH_CHARACTERS
        if is_full and (taken[-1].role, message.role) != ("user", "assistant"):
            break  # Never between a request and its reply.
        taken.append(evolve(message, text=_cut(message.text)))
    return taken


def _cut(text: str) -> str:
    half = MESSAGE_CHARACTERS // 2
    if len(text) <= MESSAGE_CHARACTERS:
        return text
    return f"{text[:half]} […] {text[-half:]}"


def _record(
    db: apsw.Connection, request: Record, own: str | None, config: Config, doer: Doer | None
) -> Recorded:
    workspace = _workspace_of(db, request.through, own, config)
    reader = Reader.of(workspace, config)
    if doer is not None:  # History shows a note's text, so the deed belongs where the note does.
        doer = evolve(doer, workspace=workspace)
    handled = messages.settle(db, workspace, request.through)
    cued = reviewing.give_cues(db, reader, request.cues)
    refs = []
    for episode in request.episodes:
        _check_sources(f"The episode {episode.topic!r}", episode.source_messages, handled)
        refs.append(_add(db, workspace, episode))
    for fact in request.notes:
        _check_sources(f"The note {fact.id!r}", fact.source_messages, handled)
        reviewing.save(db, reader, fact, doer)
    remaining = messages.count_pending(db, workspace)
    remaining += len(summaries.without_cues(db, reader, reviewing.WITHOUT_CUES))
    names = [fact.id for fact in request.notes]
    return Recorded(workspace, refs, names, cued, len(handled), remaining)


def _workspace_of(db: apsw.Connection, through: int, own: str | None, config: Config) -> str:
    """Return the workspace whose pending batch has this message, or with 0 only asks for cues."""
    if through == 0 and (workspace := own or _needing_cues(db, config)):
        return workspace
    for last in messages.get(db, [through]):
        workspace = own or last.workspace
        if any(message.id == through for message in _take(db, workspace)):
            return workspace
    raise EnsoError(
        f"through: message {through} is not in the pending batch.",
        hint="It may be recorded already. Read the batch again: enso memory pending",
    )


def _check_sources(what: str, sources: list[int] | None, handled: set[int]) -> None:
    if not sources:
        raise EnsoError(f"{what} has no source_messages. Nothing was recorded.")
    outside = sorted(set(sources) - handled)
    if outside:
        raise EnsoError(
            f"{what} cites {', '.join(map(str, outside))}, outside this batch. "
            "Nothing was recorded.",
            hint="Cite only ids that `enso memory pending` shows.",
        )


def _add(db: apsw.Connection, workspace: str, episode: Episode) -> str:
    sources = episode.source_messages
    at = max(message.at for message in messages.get(db, sources))
    content = (episode.topic, episode.summary, sources, episode.cues)
    return f"E{summaries.add(db, workspace, None, at, *content)}"
