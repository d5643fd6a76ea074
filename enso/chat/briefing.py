"""What memory adds to a chat turn: the profile, what is recalled, and a request to cite."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import tzinfo

import apsw
from attrs import Factory, evolve, frozen

from enso.chat.model import ChatTurn, Exchange
from enso.chat.prompt import memory_blocks
from enso.config.model import Config
from enso.core.times import from_ms
from enso.memory import unasked
from enso.memory.answering import answering
from enso.memory.capture import capture_request
from enso.memory.entries import Entry, Held
from enso.memory.model import Reader
from enso.memory.profile import Profile
from enso.memory.store import matching
from enso.operations import Env
from enso.providers.model import Outcome
from enso.store import fetch_one, scalar

MAX_SHOWN = 2000  # A session that has been shown more has long since lost the first of them.
log = logging.getLogger(__name__)


@frozen
class Briefing:
    """The memories for one prompt."""

    newest_message: int = 0
    held: Held | None = None  # None for a session of which nothing is on record.
    profile: list[Entry] = Factory(list)
    unseen_profile: list[Entry] = Factory(list)
    recalled: list[Entry] = Factory(list)

    @property
    def text(self) -> str:
        return memory_blocks(self.unseen_profile, self.recalled)

    @property
    def text_for_new_session(self) -> str:
        """The text to use instead if the saved session turns out to be lost."""
        return memory_blocks(self.profile, self.recalled)


async def brief(
    env: Env, turn: ChatTurn, provider: str, missed: Sequence[Exchange], *, resumes: bool
) -> Briefing:
    """Gather the memories for a turn. A fault here must not cost the person their answer."""
    try:
        return await env.db.read(_gather, env.config, turn, provider, missed, resumes)
    except Exception:
        log.exception("Memory could not be read for turn %d", turn.id)
        return Briefing()


async def record(env: Env, turn: ChatTurn, briefing: Briefing, outcome: Outcome) -> None:
    """Note what the session now holds. After a failure the agent may not have read its prompt."""
    if outcome.session is None:
        return
    held = briefing.held
    profile = briefing.unseen_profile
    if held is None or outcome.session_lost:
        held = Held(turn.conversation, briefing.newest_message)
        profile = briefing.profile
    if outcome.status == "ok":
        shown = held.shown + [entry.key for entry in profile + briefing.recalled]
        held = evolve(held, shown=shown[-MAX_SHOWN:])
    if held != briefing.held:
        await env.db.write_with_retry(_store_held, outcome.agent.provider, held)


def citable(env: Env, turn: ChatTurn, steers: list[ChatTurn]) -> AbstractContextManager[None]:
    """During the block a note can cite the turn's message, and those added to `steers`."""

    def store_requests(db: apsw.Connection) -> list[int]:
        return [_store_request(db, each) for each in (turn, *steers)]

    return answering(env, turn.workspace, turn.conversation, store_requests)


def _store_request(db: apsw.Connection, turn: ChatTurn) -> int:
    received = scalar(db, "SELECT received_at FROM _enso_turns WHERE id = ?", (turn.id,))
    return capture_request(db, turn.id, turn.workspace, turn.message, from_ms(received))


def _gather(
    db: apsw.Connection,
    config: Config,
    turn: ChatTurn,
    provider: str,
    missed: Sequence[Exchange],
    resumes: bool,
) -> Briefing:
    newest = matching.newest_id(db, "messages")
    on_record = None
    if resumes:
        sql = "SELECT * FROM _enso_session_memory WHERE conversation = ? AND provider = ?"
        on_record = fetch_one(db, Held, sql, (turn.conversation, provider))
    if not config.memory.enabled:
        return Briefing(newest, on_record)

    held = on_record or Held(turn.conversation, newest)
    reader = Reader.of(turn.workspace, config)
    profile = Profile.of(db, reader)
    recalled = []
    if config.memory.recall:
        quoted = [text for each in missed for text in (each.said, each.reply)]
        recalled = unasked.recall(
            db, reader, turn.message.text, held, config.zone, profile=profile, quoted=quoted
        )
    entries = [Entry.of(note, config.zone) for note in profile.notes]
    return Briefing(newest, on_record, entries, _unseen(db, profile, held, config.zone), recalled)


def _unseen(db: apsw.Connection, profile: Profile, held: Held, zone: tzinfo) -> list[Entry]:
    """The profile's notes that the session was neither shown nor saved itself."""
    unseen = []
    for note in profile.notes:
        if not held.was_shown(note) and not unasked.came_from_session(db, note, held):
            unseen.append(Entry.of(note, zone))
    return unseen


def _store_held(db: apsw.Connection, provider: str, held: Held) -> None:
    db.execute(
        "INSERT OR REPLACE INTO _enso_session_memory VALUES (?, ?, ?, ?)",
        (held.conversation, provider, held.began_after, held.shown),
    )
