"""Moving a session between the desk and a chat: the commands `sessions`, `resume` and `desk`."""

import shlex
import shutil
from datetime import datetime

import apsw
import trio
from attrs import evolve, frozen

from enso.chat import session_store, store
from enso.chat.commands import agents
from enso.chat.commands.base import Command, Result, prefix_of, words_of
from enso.chat.commands.repository import folder_of
from enso.chat.model import ChatTurn
from enso.chat.session_store import KnownSession
from enso.config.agents import Agent
from enso.core.errors import EnsoError
from enso.core.place import TERMINAL, Origin
from enso.core.redact import hide_secrets
from enso.core.text import as_code, one_line
from enso.engine import Env
from enso.outbox.model import Action, Offer
from enso.providers.base import Launch
from enso.providers.catalog import effective, provider_for
from enso.providers.confining import environment
from enso.providers.model import Session
from enso.providers.sessions import ListedSession, Sessions
from enso.sandbox.policy import Openings

MAX_SHOWN = 6
MAX_TITLE = 60
SHORTEST_ID = 4  # Characters that `resume` needs of an id.


@frozen
class Found:
    """A session in the conversation's folder, and the agent that would carry it on."""

    agent: Agent
    session: ListedSession
    known: KnownSession | None


@frozen
class Listing:
    sessions: list[Found]  # The latest first.
    problems: list[str]


@Command("sessions", "list this folder's sessions, the desk's included")
async def sessions(env: Env, turn: ChatTurn) -> Result:
    zone = env.config.zone
    listing = await _look_in(env, turn, await _agents(env, turn))
    current = await env.db.read(session_store.sessions, turn)
    lines = []
    actions = []
    for number, found in enumerate(listing.sessions[:MAX_SHOWN], 1):
        session = found.session
        facts = f"{found.agent.provider}, {session.updated_at.astimezone(zone):%b %d %H:%M}"
        if any(session.id == each.id for each in current.values()):
            facts += ", in use here"
        lines.append(f"{number}. {as_code(session.title)} ({facts}) {as_code(session.id)}")
        press = {"listing": turn.id, "session": session.id}
        actions.append(Action(f"Resume {number}", "chat.resume", press))
    folder = as_code(folder_of(env.home, turn).name)
    if not lines:
        return Result("\n\n".join([f"There are no sessions in {folder} yet.", *listing.problems]))
    how = f"To carry one on here, press its button or send `{prefix_of(turn)}resume ID`."
    text = "\n\n".join([f"Sessions in {folder}:", "\n".join(lines), *listing.problems, how])
    user = turn.message.origin.user_id
    return Result(Offer(text, actions, f"sessions:{turn.conversation}", user))


@Command(
    "resume", "carry on the session with this id", takes_words=True, in_order=True, listed_as=None
)
async def resume(env: Env, turn: ChatTurn) -> Result:
    wanted = words_of(turn).strip("`")
    if len(wanted) < SHORTEST_ID:
        prefix = prefix_of(turn)
        return Result(f"Send `{prefix}resume ID`, with an id from `{prefix}sessions`.")
    candidates = await _agents(env, turn)
    found = await _find(env, turn, candidates, wanted)
    provider = found.agent.provider
    id = found.session.id
    reader = _reader(env, turn, found.agent)
    await _close_process(env, turn)
    said = [f"This conversation carries on {as_code(found.session.title)}."]
    totals = await trio.to_thread.run_sync(reader.totals, found.session)
    if found.known and not found.session.file:
        totals = found.known.totals
    is_taken = await env.db.read(session_store.is_used_by_another, turn.conversation, id)
    if is_taken or reader.is_open_elsewhere(id, is_warm=False):
        id = await reader.fork(id)
        said.append(f"It is still open elsewhere, so this is a fork of it, {as_code(id)}.")
    changes_agent = found.agent != candidates[0]
    if changes_agent:
        said.append(f"The agent is now {effective(env.config, found.agent).label}.")

    def change(db: apsw.Connection) -> None:
        store.let_session_go(db, turn)
        session_store.keep(db, turn, provider, Session(id, totals))
        session_store.note_growth(db, provider, id, 0)  # Or it would count as rested.
        if changes_agent:
            store.choose(db, turn.conversation, found.agent)

    return Result(" ".join(said), change)


@Command("desk", "let go of the session, to carry it on at the desk", in_order=True)
async def desk(env: Env, turn: ChatTurn) -> Result:
    config = env.config
    agent = await env.db.read(agents.current, turn, config)
    provider = provider_for(config, agent.provider)
    session = (await env.db.read(session_store.sessions, turn)).get(agent.provider)
    prefix = prefix_of(turn)
    if session is None:
        return Result(f"There is no session to hand over. `{prefix}sessions` lists earlier ones.")
    if not provider.resume_words:
        raise EnsoError(
            f"Enso does not know how {provider.title} resumes a session at the desk.",
            hint=f"This one's id is {as_code(session.id)}.",
        )
    program = _as_typed(config.program(provider.name), provider.name)
    command = shlex.join([program, *provider.resume_words, session.id])
    line = f"cd {shlex.quote(str(folder_of(env.home, turn)))} && {command}"
    await _close_process(env, turn)

    def change(db: apsw.Connection) -> None:
        store.let_session_go(db, turn)
        session_store.drop(db, turn, agent.provider)

    return Result(
        f"The session is yours. At the desk, paste:\n\n{as_code(line)}\n\n"
        f"The next message here starts a new one, unless you send `{prefix}resume {session.id}`.",
        change,
    )


async def unshared(env: Env, turn: ChatTurn, agent: Agent, session: Session) -> Session:
    """The session itself or, if the desk has opened it meanwhile, a fork of it."""
    is_warm = env.parts.pool.holds(turn.conversation, session.id)
    reader = _reader(env, turn, agent)
    if reader.is_open_elsewhere(session.id, is_warm=is_warm):
        await _close_process(env, turn)
        return evolve(session, id=await reader.fork(session.id))
    # A warm process has not read what the desk added, and would go on from before it.
    if is_warm and await trio.to_thread.run_sync(reader.desk_spoke_last, session.id):
        await _close_process(env, turn)
    return session


def _as_typed(program: str, name: str) -> str:
    """A program as its owner would type it: by its name, if that finds the same one."""
    if shutil.which(name) == program:
        return name
    return program


async def _close_process(env: Env, turn: ChatTurn) -> None:
    """While Enso's own process has a session open, a CLI may keep the desk out of it."""
    await env.parts.pool.release(turn.conversation)


def _reader(env: Env, turn: ChatTurn, agent: Agent) -> Sessions:
    config = env.config
    provider = provider_for(config, agent.provider)
    launch = Launch(
        effective(config, agent),
        config.program(agent.provider),
        provider.flags(config.args_for(turn.workspace, agent.provider)),
        "",
        folder_of(env.home, turn),
        environment(env, turn.workspace, provider, {}, Openings()),
    )
    return provider.sessions(launch, env.agents)


async def _agents(env: Env, turn: ChatTurn) -> list[Agent]:
    """The conversation's agent, then one for each other provider, as the desk may have used any."""
    config = env.config
    current = await env.db.read(agents.current, turn, config)
    others = [name for name in config.provider_names if name != current.provider]
    return [current, *(agents.moved_to(config, turn.workspace, current, name) for name in others)]


async def _find(env: Env, turn: ChatTurn, candidates: list[Agent], wanted: str) -> Found:
    """The other providers are started only if the conversation's own has no such session."""
    problems = []
    for group in (candidates[:1], candidates[1:]):
        listing = await _look_in(env, turn, group)
        problems += listing.problems
        matches = [
            found
            for found in listing.sessions
            if found.session.id.casefold().startswith(wanted.casefold())
        ]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise EnsoError(f"Several ids begin with {as_code(wanted)}.", hint="Give more of it.")
    folder = as_code(str(folder_of(env.home, turn)))
    raise EnsoError(
        " ".join([f"There is no session {as_code(one_line(wanted, 80))} in {folder}.", *problems]),
        hint=f"`{prefix_of(turn)}sessions` lists those that are.",
    )


async def _look_in(env: Env, turn: ChatTurn, candidates: list[Agent]) -> Listing:
    readers = {agent: _reader(env, turn, agent) for agent in candidates}
    all_known = await env.db.read(session_store.known_in_folder, turn)
    listing = Listing([], [])

    async def look(agent: Agent) -> None:
        known = {each.id: each for each in all_known if each.provider == agent.provider}
        try:
            listed = await readers[agent].recent()
        except EnsoError as error:
            listing.problems.append(hide_secrets(str(error)))
            listed = None
        if listed is None:
            listed = [ListedSession(each.id, "", each.updated_at) for each in known.values()]
        for session in listed:
            is_valid = readers[agent].provider.session_id.fullmatch(session.id)
            if is_valid and _is_offered(session, known.get(session.id), turn):
                titled = evolve(session, title=_title(session, known.get(session.id)))
                listing.sessions.append(Found(agent, titled, known.get(session.id)))

    async with trio.open_nursery() as nursery:
        for agent in candidates:
            nursery.start_soon(look, agent)
    listing.sessions.sort(key=_updated_at, reverse=True)
    return listing


def _updated_at(found: Found) -> datetime:
    return found.session.updated_at


def _is_from_enso(title: str) -> bool:
    """Whether a CLI has taken the heading of one of Enso's prompts for a title."""
    return title.startswith(("[Chat origin", "[Standing instr", "[Job ", "[Beat ", "[Task "))


def _is_offered(session: ListedSession, known: KnownSession | None, turn: ChatTurn) -> bool:
    """Background runs are left out, and so is what someone else said to Enso in private."""
    if known is None:
        return not _is_from_enso(session.title) or bool(turn.repository)
    return _may_see(turn.message.origin, known.message.origin)


def _may_see(asker: Origin, began: Origin) -> bool:
    if not began.is_direct or TERMINAL in (asker.transport, began.transport):
        return True
    return asker.is_direct and asker.account == began.account


def _title(session: ListedSession, known: KnownSession | None) -> str:
    title = session.title
    if _is_from_enso(title):
        title = ""
    if not title and known:
        title = known.message.text
    return one_line(hide_secrets(title), MAX_TITLE) or "untitled"
