"""One chat turn, from its claim to its stored reply."""

import logging
from collections.abc import Awaitable, Callable

import trio
from attrs import Factory, define

from enso.chat import store
from enso.chat.model import Claim
from enso.chat.prompt import assemble
from enso.chat.status import Status
from enso.core.errors import EnsoError
from enso.core.times import now
from enso.operations import Env
from enso.providers.model import Outcome, Turn
from enso.providers.runner import run_turn
from enso.transports.hub import Transports

log = logging.getLogger(__name__)


@define
class Answering:
    env: Env
    transports: Transports
    claim: Claim
    spawn: Callable[[Callable[[], Awaitable[None]]], None]
    _preparing: trio.CancelScope = Factory(trio.CancelScope)
    _running: trio.CancelScope = Factory(trio.CancelScope)

    def stop(self) -> None:
        """End the turn wherever it is. Whoever stops it closes its row and tells the user."""
        self._preparing.cancel()
        self._running.cancel()

    async def run(self) -> None:
        env, turn = self.env, self.claim.turn
        try:
            outcome = await self._ask_agent()
        except (EnsoError, OSError) as error:
            log.warning("The message could not be prepared: %s", error)
            await env.db.insist(store.fail, turn, f"I could not work on that message. {error}")
        else:
            log.info("The turn ended: %s", outcome.error or outcome.status)
            await env.db.insist(store.finish, turn, outcome, reply_for(outcome))
        env.changed("outbox", turn.message.origin.place.chat)

    async def _ask_agent(self) -> Outcome:
        config, turn, message = self.env.config, self.claim.turn, self.claim.turn.message
        transport = self.transports.get(message.origin.transport)
        agent = config.agent_for(turn.workspace)
        session = self.claim.sessions.get(agent.provider)
        uploads = self.env.home.workspace(turn.workspace) / "uploads" / str(turn.id)
        status = Status(transport, message.origin.place, config.effective(agent).label)
        self.spawn(status.show)
        try:
            with self._preparing:
                prepared = await transport.prepare(message, uploads, fresh=session is None)
            if self._preparing.cancel_called:
                return Outcome(agent, "stopped")
            prompt = assemble(
                message.text,
                prepared,
                self.claim.background,
                transport.contract,
                now(),
                config.zone,
            )
            variables = prepared.origin.variables() | {"ENSO_TURN_ID": str(turn.id)}
            request = Turn(agent, turn.workspace, prompt, config.agent.timeout, variables, session)
            return await run_turn(self.env, request, status.on_event, self._running)
        finally:
            status.end()


def reply_for(outcome: Outcome) -> str:
    if outcome.status != "ok":
        return outcome.error
    lost = (
        "(The earlier session was gone, so this is a new one.)\n\n" if outcome.session_lost else ""
    )
    if outcome.text:
        return lost + outcome.text
    denied = (
        f" It was not permitted to use: {', '.join(outcome.refused)}." if outcome.refused else ""
    )
    return f"{lost}The agent finished with no answer.{denied}"
