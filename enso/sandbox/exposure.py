"""Work that has read mail, which is private and which anyone can write, has fewer ways out.

A turn or run is exposed once it reads mail, or if its session, job, beat or task is. It hands that
on to its session, and to the work that it creates or changes without the owner's consent.
"""

from collections.abc import Sequence

import apsw

from enso.core.errors import EnsoError
from enso.core.times import now
from enso.engine import Env
from enso.history.keeping import doer_of
from enso.history.model import Doer
from enso.sandbox.policy import ANY_HOST
from enso.store import scalar


def mark(db: apsw.Connection, *subjects: str) -> None:
    rows = [(subject, now()) for subject in subjects]
    db.executemany("INSERT OR IGNORE INTO _enso_exposed VALUES (?, ?)", rows)


def clear(db: apsw.Connection, subject: str) -> None:
    db.execute("DELETE FROM _enso_exposed WHERE subject = ?", (subject,))


def has_any(db: apsw.Connection, subjects: Sequence[str]) -> bool:
    sql = "SELECT 1 FROM _enso_exposed WHERE subject IN (SELECT value FROM json_each(?))"
    return bool(scalar(db, sql, (list(subjects),)))


def hand_on(db: apsw.Connection, doer: Doer | None, subject: str) -> None:
    """Give a job, beat, task or message the limits of the turn or run that has just written it."""
    if doer is not None and not doer.is_guarded and has_any(db, [doer.key]):
        mark(db, subject)


async def is_exposed(env: Env) -> bool:
    """Whether the caller is."""
    doer = await doer_of(env)
    return doer is not None and await env.db.read(has_any, [doer.key])


async def expose(env: Env) -> None:
    """Call this before giving the caller anything that a stranger may have written to the owner."""
    doer = await doer_of(env)
    if doer is None:
        return
    await env.db.write(_mark_with_sessions, doer, env.caller.conversation)
    agent = env.caller.agent
    if agent is not None and agent.has_any_host:
        raise EnsoError(
            f"Your sandbox has host:{ANY_HOST}, which does not hold once you have read mail.",
            hint="End your turn now. Enso has you go on in a narrower one; then ask again.",
        )


async def expose_to(env: Env, subjects: Sequence[str]) -> None:
    """Call this before giving the caller the words of runs or messages, which may quote mail."""
    if await env.db.read(has_any, subjects):
        await expose(env)


def _mark_with_sessions(db: apsw.Connection, doer: Doer, conversation: str | None) -> None:
    """The sessions are marked now, since the turn may be killed before it ends."""
    sql = "SELECT id FROM _enso_sessions WHERE conversation = ? AND workspace = ?"
    ids = [id for (id,) in db.execute(sql, (conversation, doer.workspace))]
    mark(db, doer.key, *(f"session:{id}" for id in ids))
