"""What memory adds to a chat turn: the profile, what is recalled, and a request to cite."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager

import apsw
from attrs import Factory, frozen

from enso.chat import briefing_knowledge, briefing_store, store
from enso.chat.model import ChatTurn, Exchange
from enso.chat.prompt import memory_blocks
from enso.config.model import Config
from enso.engine import Env
from enso.home.paths import Home
from enso.memory import unasked
from enso.memory.answering import answering
from enso.memory.capture import capture_request
from enso.memory.entries import Entry, Held
from enso.memory.model import Reader
from enso.memory.profile import Profile
from enso.memory.request import Request, says_enough
from enso.memory.store import index, spoken
from enso.providers.model import Outcome, Session

log = logging.getLogger(__name__)


@frozen
class Briefing:
    """The memories for one prompt."""

    resumes: Session | None = None
    profile: list[Entry] = Factory(list)  # The part that is new to the session.
    held_profile: list[Entry] = Factory(list)
    recalled: list[Entry] = Factory(list)

    @property
    def text(self) -> str:
        return memory_blocks(self.profile, self.recalled)

    @property
    def new_session_preface(self) -> str:
        """The rest of the profile, for the session that replaces a lost one."""
        return memory_blocks(self.held_profile, [])


async def brief(
    env: Env, turn: ChatTurn, session: Session | None, missed: Sequence[Exchange]
) -> Briefing:
    """Gather the memories for a turn. A fault here must not cost the person their answer."""
    if not env.config.memory.enabled:
        return Briefing(session)
    is_searched = env.config.memory.recall and says_enough(turn.message.text)
    read = env.db.read if is_searched else env.db.glance
    try:
        await _notice_language(env, turn)
        return await read(_gather, is_searched, env.home, env.config, turn, session, missed)
    except Exception:
        log.exception("Memory could not be read for turn %d", turn.id)
        return Briefing(session)


def record(
    db: apsw.Connection,
    turn: ChatTurn,
    steers: list[ChatTurn],
    briefing: Briefing,
    outcome: Outcome,
) -> None:
    """Store what a turn was given, and which session now holds that."""
    session_id = ""
    if outcome.status == "ok" and outcome.session:  # Otherwise its prompt may not have been read.
        session_id = outcome.session.id
    profile = briefing.profile
    if outcome.session_lost:
        profile = briefing.held_profile + profile
    elif briefing.resumes and outcome.session and outcome.session.id != briefing.resumes.id:
        briefing_store.follow_fork(db, briefing.resumes.id, outcome.session.id)
    briefing_store.add(db, turn.id, session_id, profile, briefing.recalled)
    for steer in steers:
        briefing_store.add(db, steer.id, session_id, [], [])


def citable(env: Env, turn: ChatTurn, steers: list[ChatTurn]) -> AbstractContextManager[None]:
    """During the block a note can cite the turn's message, and those added to `steers`."""

    def store_requests(db: apsw.Connection) -> list[int]:
        return [_store_request(db, each) for each in (turn, *steers)]

    return answering(env, turn.workspace, turn.conversation, store_requests)


async def _notice_language(env: Env, turn: ChatTurn) -> None:
    language = turn.message.language
    is_owners = language and turn.message.origin.account in env.config.owners
    if is_owners and await env.db.glance(spoken.is_new, language):
        await env.db.write(spoken.notice, language)


def _store_request(db: apsw.Connection, turn: ChatTurn) -> int:
    return capture_request(db, turn.id, turn.workspace, turn.message, store.received_at(db, turn))


def _gather(
    db: apsw.Connection,
    is_searched: bool,
    home: Home,
    config: Config,
    turn: ChatTurn,
    session: Session | None,
    missed: Sequence[Exchange],
) -> Briefing:
    origin = turn.message.origin
    reader = Reader.of(turn.workspace, config, origin)
    profile = Profile.of(db, reader)
    held = Held()
    if session is not None and (profile.notes or is_searched):
        held = briefing_store.held_by(db, session.id, turn.chat)
    new_notes = []
    held_notes = []
    for note in profile.notes:
        if held.was_shown(note) or held.gave_rise_to(note):
            held_notes.append(Entry.of(note, config.zone))
        else:
            new_notes.append(Entry.of(note, config.zone))

    recalled = []
    languages = index.languages_of(db) if is_searched else []
    request = Request.parse(turn.message.text, config.zone, languages) if is_searched else None
    if request and index.is_current(db):
        quoted = [turn.message.text, *(text for each in missed for text in (each.said, each.reply))]
        recalled += unasked.recall(
            db, reader, request, held, config.zone, profile=profile, quoted=quoted
        )
    if request and origin.is_direct:
        is_guest = config.is_for_guests(turn.workspace) or config.is_guest(origin)
        passages = briefing_knowledge.recall(
            home, turn.workspace, request, languages, is_guest=is_guest
        )
        recalled += [entry for entry in passages if entry.key not in held.shown]
    return Briefing(session, new_notes, held_notes, recalled)
