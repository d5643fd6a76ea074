"""Beginning a new session when a long chat has rested, since each request sends all of it again.

Its size is what it has gained. What a CLI sends with every request differs from one to the next,
and a new session would save none of that.
"""

from datetime import timedelta

import apsw
from attrs import Factory, define

from enso.chat import session_store
from enso.chat.model import ChatTurn, ClaimedTurn
from enso.core.times import now
from enso.engine import Env
from enso.providers.model import ContextUsed, Event, Outcome, Session, ToolUsed, Turn
from enso.runs import continuations
from enso.store import scalar

LARGE = 4000  # Tokens, or about 16 KB of text.
CHARACTERS_PER_TOKEN = 4
TOKENS_PER_CALL = 2000  # A guess at a tool's output, which Enso does not read.


@define
class Meter:
    """Measures what one turn adds to its session."""

    _first_reading: int | None = None
    _calls: set[tuple[str, str]] = Factory(set)

    def on_event(self, event: Event) -> None:
        match event:
            case ContextUsed(tokens) if self._first_reading is None:
                self._first_reading = tokens
            case ToolUsed(name, detail):
                # A CLI may announce a call several times, and at first without its arguments.
                self._calls.discard((name, ""))
                self._calls.add((name, detail))

    def growth(self, db: apsw.Connection, request: Turn, outcome: Outcome) -> int:
        """By the CLI's readings if they show any, or else by Enso's own count.

        Call this before the outcome is stored, which replaces the session's last reading.
        """
        before = self._first_reading
        if outcome.session:
            known = session_store.known(db, outcome.agent.provider, outcome.session.id)
            if known and known.context:
                before = known.context.tokens
        after = outcome.context.tokens if outcome.context else None
        if before and after and after > before:
            return after - before
        words = len(request.prompt) + len(outcome.text)
        return words // CHARACTERS_PER_TOKEN + len(self._calls) * TOKENS_PER_CALL


async def sessions_to_resume(env: Env, claim: ClaimedTurn) -> dict[str, Session]:
    """The claim's sessions, less those to be replaced. Each stays until another is kept."""
    turn = claim.turn
    seconds = env.config.agent.fresh_after
    if seconds is None or turn.repository or not claim.sessions:
        return claim.sessions
    if env.parts.pool.has_background(turn.conversation):
        return claim.sessions
    large = await env.db.glance(_large_and_rested, claim, timedelta(seconds=seconds))
    return {provider: each for provider, each in claim.sessions.items() if provider not in large}


def came_to_nothing(outcome: Outcome) -> bool:
    """Whether a new session is not worth keeping, since it may not even have read its prompt."""
    return outcome.status != "ok" and not outcome.tool_ran and outcome.resets_at is None


def _large_and_rested(db: apsw.Connection, claim: ClaimedTurn, rest: timedelta) -> list[str]:
    """The providers whose sessions are."""
    found = (session_store.known(db, name, each.id) for name, each in claim.sessions.items())
    known = [each for each in found if each is not None]
    if any(now() - each.updated_at < rest for each in known) or _is_midway(db, claim.turn):
        return []
    return [each.provider for each in known if each.growth >= LARGE]


def _is_midway(db: apsw.Connection, turn: ChatTurn) -> bool:
    """Whether work waits for a usage limit, or the last turn's question or plan for its answer."""
    if continuations.of_turn(db, turn.id) or continuations.waiting(db, "chat", turn.conversation):
        return True
    sql = """
        SELECT 1 FROM _enso_outbox
        WHERE kind = 'question' AND verdict LIKE '%: no answer in %' AND turn_id = (
            SELECT id FROM _enso_turns WHERE conversation = ? AND state = 'done'
            ORDER BY id DESC LIMIT 1)
    """
    return bool(scalar(db, sql, (turn.conversation,)))
