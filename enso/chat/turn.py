"""One chat turn, from its claim to its stored reply."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

import trio
from attrs import Factory, define, evolve, field, frozen

from enso.chat import store, voice
from enso.chat.approvals import Approvals
from enso.chat.buttons import Buttons
from enso.chat.model import ChatTurn, Claim, agent_for
from enso.chat.prompt import assemble
from enso.chat.status import Status
from enso.config.agents import Agent
from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.core.times import now
from enso.operations import Env
from enso.providers.catalog import CATALOG
from enso.providers.model import Outcome, Question, Turn
from enso.providers.runner import run_turn
from enso.transports.base import Incoming, Prepared, Transport
from enso.transports.hub import Transports

if TYPE_CHECKING:
    from enso.providers.live.line import Line, Warm

_REASONS_TO_FALL_BACK = {"rate_limit": "hit a usage limit", "outage": "cannot reach its model"}
log = logging.getLogger(__name__)


@frozen
class Shared:
    """What the turns of all conversations have in common."""

    env: Env
    transports: Transports
    accept: Callable[[Incoming], Awaitable[None]]
    buttons: Buttons = Factory(Buttons)
    attended: Counter[str] = Factory(Counter)  # Terminals with a person at them, by workspace.

    @cached_property
    def warm(self) -> "Warm":
        # Imported here and below, so that only those who use live providers pay for them.
        from enso.providers.live.line import Warm

        return Warm()


@define
class Answering:
    shared: Shared
    claim: Claim
    spawn: Callable[[Callable[[], Awaitable[None]]], None]
    _turn: ChatTurn = field(init=False)  # The claim's, with names and transcripts once known.
    _preparing: trio.CancelScope = Factory(trio.CancelScope)
    _running: trio.CancelScope = Factory(trio.CancelScope)
    _line: "Line | None" = None
    _underway: trio.Event = Factory(trio.Event)  # Set once a steer can be taken or refused.
    _steering: trio.Lock = Factory(trio.Lock)
    _settling: list[trio.Event] = Factory(list)
    _steers: list[str] = Factory(list)
    _remarks: list[str] = Factory(list)  # These open the reply.

    def stop(self) -> None:
        """End the turn wherever it is. Whoever stops it closes its row and tells the user."""
        self._preparing.cancel()
        self._running.cancel()

    def steer(self, addition: ChatTurn) -> None:
        """Hand a queued message to the running agent. If it cannot be, it stays queued."""
        self._settling.append(settled := trio.Event())
        self.spawn(partial(self._steer, addition, settled))

    async def _steer(self, addition: ChatTurn, settled: trio.Event) -> None:
        ours, theirs = self.claim.turn.message.origin, addition.message.origin
        async with self._steering:
            if theirs.user_id != ours.user_id:
                refusal = "Only the person who started the running turn can steer it"
            else:
                await self._underway.wait()
                taken = self._line and await self._line.steer(addition.message.text)
                refusal = "" if taken else "The running turn cannot be steered"
                self._steers += [addition.message.text] if taken else []
            await self.shared.env.db.insist(store.settle_steer, addition, refusal)
        self.shared.env.changed("outbox", theirs.place.chat)
        settled.set()

    async def run(self) -> None:
        env, self._turn = self.shared.env, self.claim.turn
        try:
            outcome = await self._answer(env.config)
        except (EnsoError, OSError) as error:
            log.warning("The message could not be prepared: %s", error)
            await env.db.insist(
                store.fail, self._turn, f"I could not work on that message. {error}"
            )
        else:
            log.info("The turn ended: %s", outcome.error or outcome.status)
            reply = "\n\n".join([*self._remarks, reply_for(outcome)])
            acted_as = self._line.acted_as if self._line else set()
            await env.db.insist(store.finish, self._turn, outcome, reply, acted_as)
        env.changed("outbox", self._turn.message.origin.place.chat)

    async def _answer(self, config: Config) -> Outcome:
        origin = self._turn.message.origin
        transport = self.shared.transports.get(origin.transport)
        agent = agent_for(config, self._turn.workspace, self.claim.choice)
        with self.shared.buttons.offer(origin, Stop=self._stop_pressed) as buttons:
            status = Status(transport, origin.place, config.effective(agent).label, buttons)
            self.spawn(status.show)
            self._line = self._open_line(config, transport, status)
            try:
                with self._preparing:
                    prepared = await self._prepare(config, transport, agent, status)
                if self._preparing.cancel_called:
                    return Outcome(agent, "stopped")
                return await self._ask_agents(config, agent, prepared, status)
            finally:
                status.end()
                self._underway.set()
                for settled in self._settling:  # Or a steer that was taken would also run.
                    await settled.wait()

    async def _prepare(
        self, config: Config, transport: Transport, agent: Agent, status: Status
    ) -> Prepared:
        env, turn, text = self.shared.env, self._turn, self._turn.message.text
        uploads = env.home.workspace(turn.workspace) / "uploads" / str(turn.id)
        fresh = agent.provider not in self.claim.sessions
        prepared = await transport.prepare(turn.message, uploads, fresh=fresh)
        if prepared.voice and (command := config.agent.transcribe):
            status.activity = "Transcribing"
            text, prepared = await voice.transcribe(env, command, turn.workspace, text, prepared)
        self._turn = evolve(turn, message=evolve(turn.message, text=text, origin=prepared.origin))
        return prepared

    async def _ask_agents(
        self, config: Config, agent: Agent, prepared: Prepared, status: Status
    ) -> Outcome:
        """Ask the agent, and then each fallback for as long as nothing can have been done."""
        outcome = await self._ask(config, agent, prepared, status)
        for spare in (each for each in config.agent.fallback if each != agent):
            reason = _REASONS_TO_FALL_BACK.get(outcome.trouble or "")
            if not reason or outcome.status != "error" or outcome.tool_ran:
                break
            log.warning("Falling back to %s: %s", spare, outcome.error)
            await self.shared.env.db.insist(store.record_attempt, self._turn, outcome)
            if self._running.cancel_called:
                return Outcome(spare, "stopped")
            self._running, status.header = trio.CancelScope(), config.effective(spare).label
            failed = f"{CATALOG[outcome.agent.provider].title} ({outcome.agent.model}) {reason}"
            self._remarks.append(f"({failed}, so this went to {status.header}.)")
            outcome = await self._ask(config, spare, prepared, status)
        return outcome

    async def _ask(
        self, config: Config, agent: Agent, prepared: Prepared, status: Status
    ) -> Outcome:
        env, turn = self.shared.env, self._turn
        may_have_switched = self.claim.choice or config.agent.fallback
        missed = await env.db.read(store.missed, turn, agent.provider) if may_have_switched else []
        prompt = assemble(
            "\n\n".join([turn.message.text, *self._steers]),
            prepared,
            self.claim.background,
            self.shared.transports.get(prepared.origin.transport).contract,
            now(),
            config.zone,
            missed,
        )
        variables = prepared.origin.variables() | {"ENSO_TURN_ID": str(turn.id)}
        session = self.claim.sessions.get(agent.provider)
        request = Turn(agent, turn.workspace, prompt, config.agent.timeout, variables, session)
        execute = self._line.execute if self._line else None
        return await run_turn(env, request, status.on_event, self._running, execute)

    def _open_line(self, config: Config, transport: Transport, status: Status) -> "Line | None":
        """A line to a live process, if there is a reason to have one."""
        shared, turn, origin = self.shared, self._turn, self._turn.message.origin
        keep = 0 if shared.env.mode == "reply" else config.agent.live_seconds
        if not keep and not (config.agent.approvals and self._can_ask()):
            self._underway.set()
            return None
        from enso.providers.live.line import Line

        timeout = config.agent.approval_timeout
        approvals = Approvals(transport, origin, shared.buttons, timeout, self.spawn)

        async def ask(question: Question) -> bool:
            with status.waiting():
                return self._can_ask() and await approvals.ask(question)

        home, key = shared.env.home, turn.conversation
        return Line(shared.warm, key, home, config, keep, self.spawn, ask, self._underway)

    def _can_ask(self) -> bool:
        origin = self._turn.message.origin
        return origin.transport != "terminal" or self.shared.attended[origin.channel] > 0

    async def _stop_pressed(self) -> str:
        """The button is the `stop` command, stored and answered like any other."""
        message = self._turn.message
        command = Incoming(message.origin, message.bot, f"stop-{self._turn.id}", "!stop")
        await self.shared.accept(command)
        return "Stopping."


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
