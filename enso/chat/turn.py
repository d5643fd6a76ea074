"""One chat turn, from its claim to its stored reply."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial

import apsw
import trio
from attrs import Factory, define, evolve, field

from enso.authority.approver import Asker, GrantsThenPerson, approver_for
from enso.chat import (
    background,
    briefing,
    exchanges,
    fresh,
    instructions,
    limits,
    pictures,
    refusals,
    session_store,
    store,
    voice,
)
from enso.chat.changed import last_lines
from enso.chat.commands import planning, repository, sessions
from enso.chat.model import ChatTurn, ClaimedTurn, Exchange, agent_for, scopes_of
from enso.chat.prompt import assemble, defused
from enso.chat.replies import reply_for
from enso.chat.status import StatusMessage
from enso.config.agents import Agent
from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.core.folders import resolved
from enso.core.place import Origin
from enso.core.times import now
from enso.engine import Env
from enso.engine.callers import BACKGROUND
from enso.history.watch import Watch
from enso.home.paths import uploads_of
from enso.outbox.buttons import Addressee
from enso.providers.catalog import effective
from enso.providers.model import Continuity, Event, Outcome, Session, Turn
from enso.providers.runner import TURN_ID, TurnControl
from enso.runs import continuations, fallback
from enso.runs.deeds import run_watched
from enso.sandbox import exposure
from enso.transports.base import Incoming, Prepared, Transport

STOP_PATIENCE = 5.0  # Seconds that a stopped turn waits for its `stop` to be stored.
log = logging.getLogger(__name__)


@define
class RunningTurn:
    env: Env
    claim: ClaimedTurn
    spawn: Callable[[Callable[[], Awaitable[None]]], None]
    _turn: ChatTurn = field(init=False)  # The claim's, with names and transcripts once known.
    _sessions: dict[str, Session] = Factory(dict)  # The claim's, less those that have rested.
    _meter: fresh.Meter = Factory(fresh.Meter)
    _preparing: trio.CancelScope = Factory(trio.CancelScope)
    _control: TurnControl = Factory(TurnControl)
    _request: Turn | None = None  # What the latest agent was asked.
    _approver: GrantsThenPerson | None = None
    _stop_stored: trio.Event | None = None
    _steering: trio.Lock = Factory(trio.Lock)
    _steers_settled: list[trio.Event] = Factory(list)
    _steers: list[str] = Factory(list)
    _steered_by: list[ChatTurn] = Factory(list)
    _briefing: briefing.Briefing = Factory(briefing.Briefing)
    _remarks: list[str] = Factory(list)  # These open the reply.
    _watch: Watch | None = None  # What the latest agent changed.
    _tried: list[Outcome] = Factory(list)  # The outcomes after which it went to a fallback.
    _continuation: continuations.Continuation | None = None

    def __attrs_post_init__(self) -> None:
        self._turn = self.claim.turn

    @property
    def id(self) -> int:
        return self.claim.turn.id

    def stop(self, stored: trio.Event | None = None) -> None:
        """End the turn wherever it is. Whoever stops it closes its row and tells the user.

        `stored` is given for a `stop` that is not in the database yet.
        """
        if stored is not None:
            self._stop_stored = stored
        self._preparing.cancel()
        self._control.stop()

    def steer(self, addition: ChatTurn) -> None:
        """Hand a queued message to the running agent. If it cannot be, it stays queued."""
        settled = trio.Event()
        self._steers_settled.append(settled)
        self.spawn(partial(self._settle_steer, addition, settled))

    async def _settle_steer(self, addition: ChatTurn, settled: trio.Event) -> None:
        async with self._steering:
            refusal = await self._try_to_steer(addition.message)
            if refusal is None:
                self._steered_by.append(addition)
            await self.env.db.write_with_retry(store.settle_steer, addition, refusal)
        settled.set()

    async def _try_to_steer(self, message: Incoming) -> str | None:
        """Give the message to the running agent. Returns the reason if that is not possible."""
        if message.origin.user_id != self.claim.turn.message.origin.user_id:
            return "Only the person who started the running turn can steer it"
        if not await self._control.steer(defused(message.text)):
            return "The running turn cannot be steered"
        self._steers.append(message.text)
        return None

    async def run(self) -> None:
        """Whatever goes wrong is answered, so that the next message is served.

        Cancelling leaves the row running, to be reported as interrupted.
        """
        try:
            await self._finish(await self._answer(self.env.config))
        except (EnsoError, OSError) as error:
            log.warning("The message could not be prepared: %s", error)
            await self._fail(f"I could not work on that message. {error}")
        except Exception as error:
            log.exception("The turn hit a bug")
            await self._fail(store.bug_notice(error))

    async def _fail(self, reply: str) -> None:
        reply = "\n\n".join([*self._heading(is_done=False), reply])
        await self.env.db.write_with_retry(store.fail, self._turn, reply)

    def _heading(self, *, is_done: bool) -> list[str]:
        """What opens the reply of background work, which may come long after its request."""
        if not self._turn.number:
            return []
        return [f"{self._turn.title} {'is done' if is_done else 'has not finished'}."]

    async def _finish(self, outcome: Outcome) -> None:
        db = self.env.db
        if self._stop_stored is not None:
            # The `stop` drops the queue, which must not start meanwhile.
            with trio.move_on_after(STOP_PATIENCE):
                await self._stop_stored.wait()
            await db.write_with_retry(store.close_turn, self.id, "stopped")
        refused = self._approver.refusals if self._approver else []
        heading = self._heading(is_done=outcome.status == "ok")
        reply = "\n\n".join([*heading, *self._remarks, reply_for(outcome, refused)])
        home = self.env.home
        if outcome.status != "stopped" and self._watch is not None:
            reply = "\n\n".join(
                [reply, *await last_lines(home, self._watch, self._turn.repository)]
            )
        limit = self.env.parts.transports.get(self._turn.message.origin.transport).max_upload
        whole = await pictures.illustrated(reply, outcome.folders, limit, home)
        if not await db.write_with_retry(self._store_result, outcome, whole):
            pictures.discard(home, whole)
        log.info("The turn ended: %s", outcome.error or outcome.status)

    def _store_result(self, db: apsw.Connection, outcome: Outcome, reply: pictures.Reply) -> bool:
        """Store all that the turn leaves, in one commit. Returns whether the reply was queued."""
        tried = [*self._tried, outcome]
        reply = limits.plan_to_go_on(db, self.env, self._turn, tried, reply)
        growth = self._meter.growth(db, self._request, outcome) if self._request else 0
        is_answered = store.finish(db, self._turn, outcome, reply, self.claim.background)
        briefing.record(db, self._turn, self._steered_by, self._briefing, outcome)
        if self._approver is not None:
            refusals.record(db, self.id, self._approver.refusals)
        if outcome.session:
            session_store.note_growth(db, outcome.agent.provider, outcome.session.id, growth)
        if self._request is not None:
            instructions.note_given(db, self._request, outcome)
        return is_answered

    async def _answer(self, config: Config) -> Outcome:
        origin = self._turn.message.origin
        transport = self.env.parts.transports.get(origin.transport)
        agent = agent_for(config, self._turn.workspace, self.claim.choice)
        self._continuation = await self.env.db.glance(continuations.of_turn, self.id)
        if self._continuation:
            agent = self._continuation.agent
            self._remarks.append(limits.REMARK)
        self._sessions = await fresh.sessions_to_resume(self.env, self.claim)
        with self.env.parts.buttons.offer(self._sender, {"Stop": self._stop_pressed}) as buttons:
            header = effective(config, agent).label
            status = StatusMessage(transport, origin.place, header, buttons, self._is_asking)
            if not self._turn.number:  # Its button would stop the chat's own turn.
                self.spawn(status.show)
            try:
                with self._preparing:
                    prepared = await self._prepare(config, transport, agent, status)
                if self._preparing.cancel_called:
                    return Outcome(agent, "stopped")
                return await self._ask_agents(config, agent, prepared, status)
            finally:
                status.end()
                self._control.underway.set()
                for settled in self._steers_settled:  # Or a steer that was taken would also run.
                    await settled.wait()

    async def _prepare(
        self, config: Config, transport: Transport, agent: Agent, status: StatusMessage
    ) -> Prepared:
        env = self.env
        turn = self._turn
        text = turn.message.text
        if turn.repository:
            repository.folder_of(env.home, turn)  # It raises if the repository has gone.
        uploads = uploads_of(env.home.workspace(turn.workspace), turn.id)
        if resolved(uploads) != uploads_of(resolved(env.home.workspace(turn.workspace)), turn.id):
            raise EnsoError(
                f"{uploads} goes by a link, which could lead anywhere. Remove the link."
            )
        is_new = agent.provider not in self._sessions
        prepared = await transport.prepare(turn.message, uploads, fresh=is_new)
        command = config.agent.transcribe
        if command and (prepared.voice or prepared.quoted_voice):
            status.activity = "Transcribing"
            text, prepared = await voice.transcribe(env, command, turn.workspace, text, prepared)
        self._turn = evolve(turn, message=evolve(turn.message, text=text, origin=prepared.origin))
        return prepared

    async def _ask_agents(
        self, config: Config, agent: Agent, prepared: Prepared, status: StatusMessage
    ) -> Outcome:
        async def ask(agent: Agent, failed: Outcome | None) -> Outcome:
            if failed is not None:
                await self.env.db.write_with_retry(store.record_attempt, self._turn, failed)
                if self._control.scope.cancel_called:
                    return Outcome(agent, "stopped")
                self._control = TurnControl()
                self._remarks.append(f"({fallback.remark(config, failed, agent)})")
                status.header = effective(config, agent).label
            return await self._ask(config, agent, prepared, status)

        is_midway = self._continuation is not None
        *self._tried, outcome = await fallback.ask_in_turn(config, agent, ask, is_midway=is_midway)
        return outcome

    async def _ask(
        self, config: Config, agent: Agent, prepared: Prepared, status: StatusMessage
    ) -> Outcome:
        env = self.env
        turn = self._turn
        missed = await self._unseen_exchanges(config, agent)
        await self._inherit_exposure(missed)
        transport = self.env.parts.transports.get(prepared.origin.transport)
        to_plan = planning.words_to_plan(turn.message.text, transport.command_prefixes)
        text = turn.message.text if to_plan is None else to_plan
        if self._continuation:
            text = continuations.prompt(text)
        saved = self._saved_session(agent)
        # Memory has the request of background work already, and should not recall it.
        quoted = [*missed, Exchange(text, "")] if turn.number else missed
        self._briefing = await briefing.brief(env, turn, saved, quoted)
        prompt = assemble(
            "\n\n".join([text, *self._steers]),
            prepared,
            self.claim.background,
            "\n\n".join(filter(None, [turn.title and background.CONTRACT, transport.contract])),
            now(),
            config.zone,
            missed,
            self._briefing.text,
        )
        variables = prepared.origin.variables() | {TURN_ID: str(turn.id)}
        variables |= repository.variables_of(turn)
        continuity = None
        if turn.number:
            variables[BACKGROUND] = str(turn.number)
        else:
            seconds = config.agent.live_seconds
            continuity = Continuity(turn.conversation, seconds, self._store_late_reply)
        request = Turn(
            agent,
            turn.workspace,
            prompt,
            config.agent.timeout,
            variables,
            await self._session_for(agent),
            continuity=continuity,
            plan_first=to_plan is not None,
            new_session_preface=self._briefing.new_session_preface,
        )
        source = f"chat:{prepared.origin.user_id}"
        person = _name_of(prepared.origin)
        asker = Asker(
            self._sender, source, scopes_of(turn), turn.title, turn_id=turn.id, person=person
        )
        if turn.repository:
            asker = evolve(asker, allow=repository.EVERYDAY_RULES)
            request = await instructions.add_to(request, env, turn)
        self._approver = approver_for(env, asker, request)
        self._request = request
        self._meter = fresh.Meter()

        def on_event(event: Event) -> None:
            status.on_event(event)
            self._meter.on_event(event)

        with briefing.citable(env, turn, self._steered_by):
            how = (on_event, self._approver, self._control)
            outcome, self._watch = await run_watched(env, request, *how)
        if self._begins_anew(agent) and fresh.came_to_nothing(outcome):
            return evolve(outcome, session=None)
        return outcome

    def _begins_anew(self, agent: Agent) -> bool:
        """Whether it replaces a session that has rested."""
        return agent.provider in self.claim.sessions.keys() - self._sessions.keys()

    async def _unseen_exchanges(self, config: Config, agent: Agent) -> list[Exchange]:
        read = self.env.db.read
        if self._turn.number or self._begins_anew(agent):
            return await read(exchanges.latest, self._turn)
        if self.claim.choice or config.agent.fallback:  # Or no other agent can have answered.
            return await read(exchanges.missed, self._turn, agent.provider)
        return []

    async def _inherit_exposure(self, quoted: list[Exchange]) -> None:
        """Words that were written after reading mail bring their limits with them."""
        sources = [f"turn:{each.turn_id}" for each in quoted]
        if self._turn.number:
            sources.append(background.subject_of(self._turn.number))
        if not sources:
            return
        if await self.env.db.glance(exposure.has_any, sources):
            await self.env.db.write_with_retry(exposure.mark, f"turn:{self.id}")

    def _saved_session(self, agent: Agent) -> Session | None:
        """The conversation's session, unless this goes on with work that began in another."""
        saved = self._sessions.get(agent.provider)
        plan = self._continuation
        if plan and (saved is None or saved.id != plan.session.id):
            return plan.session
        return saved

    async def _session_for(self, agent: Agent) -> Session | None:
        saved = self._saved_session(agent)
        if saved is None:
            return None
        session = await sessions.unshared(self.env, self._turn, agent, saved)
        if session != saved:
            self._remarks.append("(The session is open elsewhere, so this is a fork of it.)")
        return session

    @property
    def _sender(self) -> Addressee:
        origin = self._turn.message.origin
        return Addressee(origin.place, origin.user_id)

    def _is_asking(self) -> bool:
        return self._approver is not None and self._approver.is_asking

    async def _store_late_reply(self, outcome: Outcome) -> None:
        if outcome.text or outcome.error or outcome.usage.output_tokens:
            if outcome.text or outcome.error:
                reply = reply_for(outcome, [])
            else:
                reply = ""
            await self.env.db.write_with_retry(store.add_late, self._turn, outcome, reply)

    async def _stop_pressed(self) -> str:
        """The button is the `stop` command, stored and answered like any other."""
        message = self._turn.message
        await self.env.parts.chat.accept(
            Incoming(message.origin, message.bot, f"stop-{self.id}", "!stop")
        )
        return "Stopping."


def _name_of(origin: Origin) -> str:
    return f"{origin.user_name} ({origin.account})".lstrip()
