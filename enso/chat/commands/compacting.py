"""The command `compact`, which has the agent's CLI summarize its session."""

import apsw
import trio

from enso.authority.approver import Asker, approver_for
from enso.chat import session_store, store
from enso.chat.commands import agents
from enso.chat.commands.base import Command, Result, prefix_of, words_of
from enso.chat.commands.repository import folder_of, variables_of
from enso.chat.commands.sessions import unshared
from enso.chat.model import ChatTurn, scopes_of
from enso.chat.status import StatusMessage
from enso.engine import Env
from enso.outbox.buttons import Addressee
from enso.providers.catalog import effective, provider_for
from enso.providers.launch import COMPACT
from enso.providers.model import Continuity, Outcome, Turn
from enso.providers.runner import run_turn


@Command(
    "compact",
    "have the agent summarize its session",
    takes_words=True,
    for_guests=True,
    in_order=True,
)
async def compact(env: Env, turn: ChatTurn) -> Result:
    config = env.config
    agent = await env.db.read(agents.current, turn, config)
    provider = provider_for(config, agent.provider)
    session = (await env.db.read(session_store.sessions, turn)).get(agent.provider)
    if not provider.compacts:
        clear = f"`{prefix_of(turn)}clear` starts a new session."
        return Result(f"Enso cannot ask {provider.title} to compact. {clear}")
    if session is None:
        return Result("There is no session to compact yet.")
    folder_of(env.home, turn)
    request = Turn(
        agent,
        turn.workspace,
        f"{COMPACT} {words_of(turn)}".strip(),
        config.agent.timeout,
        variables_of(turn),
        await unshared(env, turn, agent, session),
        continuity=Continuity(turn.conversation, 0, _drop_late_reply),
    )
    outcome = await _run_with_status(env, turn, request)

    def change(db: apsw.Connection) -> None:
        store.record_attempt(db, turn, outcome)
        if outcome.session_lost:
            session_store.drop(db, turn, agent.provider)
        elif outcome.session and outcome.status == "ok":
            session_store.note_compaction(db, agent.provider, outcome.session.id)

    if outcome.session_lost:
        return Result("The session is gone. The next message starts a new one.", change)
    if outcome.status != "ok":
        return Result(f"Not compacted. {outcome.error}", change)
    return Result("Compacted. The session goes on from a summary.", change)


async def _run_with_status(env: Env, turn: ChatTurn, request: Turn) -> Outcome:
    origin = turn.message.origin
    transports = env.parts.transports
    header = effective(env.config, request.agent).label
    status = StatusMessage(
        transports.get(origin.transport), origin.place, header, (), lambda: False
    )
    status.activity = "Compacting"
    async with trio.open_nursery() as nursery:
        nursery.start_soon(status.show)
        asker = Asker(Addressee(origin.place, origin.user_id), "enso", scopes_of(turn))
        outcome = await run_turn(env, request, None, approver_for(env, asker, request))
        status.end()
    return outcome


async def _drop_late_reply(outcome: Outcome) -> None:
    """A compaction starts nothing in the background, so there is nothing more to say."""
