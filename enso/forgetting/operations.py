"""`enso memory forget`, by ids or by words. It cannot be undone, so an agent needs consent."""

import re
import shutil

import apsw
import trio
from attrs import Factory, evolve, field, frozen

from enso.beats import store as beats
from enso.chat import erasing as chat
from enso.core.text import count
from enso.forgetting import places, traces
from enso.forgetting.places import Holder, Holders, Words
from enso.history.keeping import doer_of
from enso.history.model import Doer
from enso.jobs import operations as jobs
from enso.memory import answering, keeper, refs
from enso.memory.access import as_caller
from enso.memory.entries import best_part
from enso.memory.forgetting import sweep
from enso.memory.model import OPERATOR, Message, Reader
from enso.memory.store import erasing, index, summaries
from enso.operations import ROUTINE, Caller, Change, Env, Named, operation

MAX_SHOWN = 30  # In a question.


@frozen
class Forget:
    """Each id is a message's number, an episode's as E12, or a note's as N7."""

    id: str = field(converter=refs.tidy)
    more: list[str] = Factory(list)

    @property
    def ids(self) -> list[str]:
        return list(dict.fromkeys([self.id, *map(refs.tidy, self.more)]))


@frozen
class Forgotten:
    ok: bool
    id: int | str
    ids: list[int | str]
    summaries: list[str]  # The episodes and notes that went with them.


@frozen
class Matching:
    words: str


def _is_message(ref: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,18}", ref))


async def _forget_changes(request: Forget, env: Env) -> list[Change]:
    """An episode or a note that an agent deletes can be put back, but not so a message."""
    reader = await as_caller(env)

    def describe(db: apsw.Connection) -> list[str]:
        lines = []
        for ref in request.ids:
            item = refs.get(db, ref, reader) if _is_message(ref) else None
            if isinstance(item, Message):
                # The owner is asked, but a guest's words are not put before them.
                lines.append(ref if env.guest_workspace else f"{ref}: {best_part(item.text, ())}")
        return lines

    lines = await env.db.read(describe)
    text = "\n".join([f"Forget {count(len(lines), 'message')} for good:", *lines])
    return [Change(text, lasting="forgetting")] if lines else []


@operation("memory.forget", effect=_forget_changes, for_guests=True)
async def forget(request: Forget, env: Env) -> Forgotten:
    """Returns once the text is gone from the file. If cut short, asking again finishes it."""
    doer = await doer_of(env)
    forgotten = await env.db.write(_remove, request.ids, await as_caller(env), doer)
    if any(map(_is_message, request.ids)):
        await _sweep(env)
    elif doer is None:
        await sweep(env, index.SUMMARIES)
    return forgotten


def _remove(db: apsw.Connection, ids: list[str], reader: Reader, doer: Doer | None) -> Forgotten:
    """All of them, or none if one is not the reader's to forget."""
    fresh = [ref for ref in ids if not (_is_message(ref) and erasing.is_unswept(db, int(ref)))]
    items = [refs.find_own(db, ref, reader) for ref in fresh]
    is_for_good = doer is None or any(map(_is_message, ids))
    along: list[str] = []
    for item in sorted(items, key=lambda item: isinstance(item, Message)):
        if is_for_good or isinstance(item, Message):
            along += (each.ref for each in chat.forget(db, item) if reader.owns(each.workspace))
        else:
            with keeper.changing(db, doer, item):
                summaries.remove(db, item)
    if is_for_good and doer is not None and doer.conversation:
        chat.forget_questions(db, int(doer.key.removeprefix("turn:")))
        chat.end_sessions(db, doer.conversation)
    named = [int(ref) if _is_message(ref) else ref.replace("-", "") for ref in ids]
    return Forgotten(True, named[0], named, along)


async def _sweep(env: Env) -> None:
    unswept = await env.db.read(erasing.unswept)
    await sweep(env, index.MESSAGES, index.SUMMARIES)
    await env.db.write(erasing.mark_swept, unswept)


@operation("memory.find_matching", effect=ROUTINE, watches=True)
async def find_matching(request: Matching, env: Env) -> Holders:
    reader = await as_caller(env)
    return await env.db.read(places.find, env.home, await _words(request, env), reader.workspace)


async def _words(request: Matching, env: Env) -> Words:
    return Words(request.words, await env.db.read(index.languages_of))


async def _matching_changes(request: Matching, env: Env) -> list[Change]:
    found = (await find_matching(request, env)).to_erase
    lines = [f"Erase for good what holds “{request.words}”, in history and old messages too:"]
    # Messages come last, as it is the rest that the owner would be surprised to lose.
    for each in sorted(found, key=lambda each: each.kind == "message")[:MAX_SHOWN]:
        lines.append(f"{each.kind} {each.id}: {each.excerpt}")
    if len(found) > MAX_SHOWN:
        lines.append(f"and {len(found) - MAX_SHOWN:,} more")
    return [Change("\n".join(lines), lasting="forgetting")]


@operation("memory.forget_matching", effect=_matching_changes)
async def forget_matching(request: Matching, env: Env) -> Holders:
    """Erase what holds the words, and name the owner's own work that does."""
    reader = await as_caller(env)
    words = await _words(request, env)
    store_requests = answering.of_caller(env)
    if store_requests is not None:  # The request to forget may name the very thing.
        await env.db.write(store_requests)
    found = await find_matching(request, env)
    for_good = evolve(env, caller=Caller())
    for each in found.to_erase:
        if each.kind == "job":
            await jobs.delete(Named(each.id), for_good)
        elif each.kind == "beat":
            await trio.to_thread.run_sync(shutil.rmtree, env.home.heartbeat / each.id, True)
    await env.db.write(_erase, found.to_erase, await doer_of(env))
    await env.db.write(traces.drop_cues, words, reader.workspace)
    digests = await trio.to_thread.run_sync(traces.drop_contents, env.home, words)
    await env.db.write(traces.clear, words, await env.db.read(traces.find, words), digests)
    await _sweep(env)
    return Holders([evolve(each, excerpt="") for each in found.to_erase], found.yours)


def _erase(db: apsw.Connection, holders: list[Holder], doer: Doer | None) -> None:
    for holder in holders:
        if holder.kind == "beat" and beats.get(db, holder.id):
            beats.delete(db, holder.id)
        elif holder.kind in ("message", "episode", "note"):
            item = refs.get(db, holder.id, OPERATOR)  # It may have gone with an earlier one.
            if item is not None:
                chat.forget(db, item)
    if doer is not None and doer.conversation:
        chat.end_sessions(db, doer.conversation)
