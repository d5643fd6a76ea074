"""The one way to run an agent, for chat, jobs, beats and stages."""

import logging
import math
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import trio
from attrs import Factory, define, evolve, field

from enso.core.errors import EnsoError
from enso.core.text import duration
from enso.engine import Env
from enso.engine.callers import REPOSITORY, CallingAgent, ConsentRequest, Silence, own_folders
from enso.providers.base import Launch, Provider
from enso.providers.catalog import effective, provider_for
from enso.providers.confining import confine, environment, is_confined
from enso.providers.consulting import Consultation
from enso.providers.model import (
    Approver,
    BackgroundCommands,
    Event,
    Failed,
    FailureKind,
    HostBlocked,
    Mode,
    Outcome,
    PathsAllowed,
    Price,
    Refused,
    ToolUsed,
    Turn,
    Usage,
)
from enso.providers.process import AgentProcess
from enso.providers.protocols.base import NO_PLAN_MODE, Protocol, UnsupportedFlag, from_enso
from enso.providers.protocols.one_shot import OneShot
from enso.providers.relay import Relay
from enso.providers.transcript import Transcript
from enso.providers.widening import Widening
from enso.sandbox.policy import Openings
from enso.store.marks import get_mark, remove_mark, set_mark

OnEvent = Callable[[Event], None]
TURN_ID = "ENSO_TURN_ID"
_RUN_IDS = ("ENSO_RUN_ID", "ENSO_BEAT_RUN_ID")
CONSENT_MARGIN = 60  # Seconds that a tool is given beyond the wait for an answer.
MAX_WIDENINGS = 5  # In one turn.
_WIDENED = "Your sandbox has been changed. If something was waiting for that, finish it now."
_SESSION_FAILURES = ("unknown_session", "unusable_session")
log = logging.getLogger(__name__)


@define
class TurnControl:
    """Lets other tasks stop or steer a turn, and keeps its outcome even if it is cancelled."""

    outcome: Outcome | None = None
    scope: trio.CancelScope = Factory(trio.CancelScope)
    underway: trio.Event = Factory(trio.Event)  # Set once `steer` can give its answer.
    process: AgentProcess | None = None

    def stop(self) -> None:
        """End the turn. `run_turn` still returns, so that the session and the usage are kept."""
        self.scope.cancel()

    async def steer(self, text: str) -> bool:
        await self.underway.wait()
        return self.process is not None and await self.process.steer(text)


async def run_turn(
    env: Env,
    turn: Turn,
    on_event: OnEvent | None = None,
    approver: Approver | None = None,
    control: TurnControl | None = None,
) -> Outcome:
    """Run a turn. Whatever goes wrong with the provider is in the outcome, not raised.

    The caller holds a provider slot. A session that cannot be resumed is replaced, once.
    Cancelling ends the process and all that it started; `control` then has what was spent.
    """
    control = control or TurnControl()
    try:
        provider = provider_for(env.config, turn.agent.provider)
        return await _TurnRun(env, turn, provider, on_event, approver, control).run()
    except EnsoError as error:
        control.outcome = Outcome(turn.agent, "error", error=str(error), failure="other")
        return control.outcome
    finally:
        control.underway.set()


class _TimeLimit:
    """A turn's time limit, which stands still while a person is being asked."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._left = seconds
        self._pauses = 0
        self.scope = trio.move_on_at(trio.current_time() + seconds)

    @property
    def used(self) -> float:
        if self._pauses:
            return self._seconds - self._left
        return self._seconds - (self.scope.deadline - trio.current_time())

    @contextmanager
    def paused(self) -> Iterator[None]:
        if not self._pauses:
            self._left = self.scope.deadline - trio.current_time()
            self.scope.deadline = math.inf
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self.scope.deadline = trio.current_time() + self._left


@define
class _TurnRun:
    env: Env
    turn: Turn
    provider: Provider
    on_event: OnEvent | None
    approver: Approver | None
    control: TurnControl
    _limit: _TimeLimit = field(init=False)
    _transcript: Transcript = field(init=False)
    _openings: Openings = Openings()
    _price: Price | None = None
    _widening: Widening = Factory(Widening)
    _started_as: int | None = None
    _ended_background: bool = False
    _mode: Mode | None = None  # None leaves the CLI in whichever mode it is in.

    async def run(self) -> Outcome:
        if self.approver is not None:
            self._openings = await self.approver.openings()
        self._price = await self._look_up_price()
        launch = self._launch()
        self._limit = _TimeLimit(self.turn.timeout)
        if self.turn.session:
            earlier = self.turn.session.totals
        else:
            earlier = Usage()
        self._transcript = Transcript(self.provider, launch, earlier)
        outcome = None
        try:
            with self.control.scope, self._limit.scope:
                outcome = await self._attempt_until_it_has_its_rights(launch)
        finally:
            self.control.outcome = evolve(
                outcome or self._cut_short(),
                seconds=self._limit.used,
                started_as=self._started_as,
                ended_background=self._ended_background,
            )
        return self.control.outcome

    async def _look_up_price(self) -> Price | None:
        if self.provider.reports_cost or self.provider.maker is None:
            return None
        from enso.providers.models import price_of

        return await price_of(self.env, self.provider.maker, self.turn.agent.model)

    def _cut_short(self) -> Outcome:
        so_far = evolve(self._transcript.outcome(None, "", complete=False), failure=None)
        if not self._limit.scope.cancelled_caught:
            return evolve(so_far, status="stopped", error="Stopped.")
        limit = duration(self.turn.timeout)
        reason = f"{self.provider.title} was stopped after {limit}, the time limit."
        return evolve(so_far, status="timeout", error=reason)

    async def _attempt_until_it_has_its_rights(self, launch: Launch) -> Outcome:
        """A sandbox is settled when its process starts, so a wider one takes another process."""
        outcome = await self._attempt_in_mode(launch)
        for _ in range(MAX_WIDENINGS):
            if outcome.status != "ok" or outcome.session is None or not await self._widen():
                break
            again = evolve(self._launch(), prompt=from_enso(_WIDENED), assign=None)
            self._transcript.launch = evolve(again, resume=outcome.session.id)
            outcome = await self._attempt()
        return outcome

    async def _widen(self) -> bool:
        """Settle what the sandbox holds from here on. Returns whether that has changed."""
        if self.approver is None or not self._is_confined:
            return False
        before = self._openings
        with self._limit.paused():
            self._openings = await self._widening.next_openings(self.approver, before)
        return self._openings != before

    async def _attempt_in_mode(self, launch: Launch) -> Outcome:
        """A plan lasts for one turn, but a CLI saves its mode with the session.

        So a mark is set beforehand, and however the turn ends, the next one leaves plan mode.
        """
        db = self.env.db
        continuity = self.turn.continuity
        if continuity is None:
            self._mode = "plan" if self.turn.plan_first else None
            return await self._attempt_in_some_session(launch)
        mark = f"planning:{self.provider.name}:{continuity.key}:{launch.cwd}"
        if self.turn.plan_first:
            self._mode = "plan"
            await db.write_with_retry(set_mark, mark, "yes")
        elif launch.resume and await db.glance(get_mark, mark):
            self._mode = "work"
        outcome = await self._attempt_in_some_session(launch)
        if self._mode == "work" and outcome.status == "ok":
            await db.write_with_retry(remove_mark, mark)
        return outcome

    async def _attempt_in_some_session(self, launch: Launch) -> Outcome:
        why: FailureKind | None = "unknown_session"
        if not launch.resume or self.provider.can_resume(launch):
            outcome = await self._attempt()
            why = outcome.failure
            if why not in _SESSION_FAILURES:
                return outcome
            if outcome.tool_ran or not launch.resume:  # It may have acted, so it is not rerun.
                return evolve(outcome, session=None, session_lost=why if launch.resume else None)
        log.info("%s cannot resume %s (%s); starting anew", self.provider.name, launch.resume, why)
        if self.turn.new_session_preface:
            launch = evolve(launch, prompt=f"{self.turn.new_session_preface}\n\n{launch.prompt}")
        self._transcript = Transcript(self.provider, self._in_new_session(launch), Usage())
        outcome = await self._attempt()
        if outcome.failure == "unusable_session":  # So the fault is in the prompt.
            return evolve(outcome, session=None)
        return evolve(outcome, session_lost=why)

    def _launch(self) -> Launch:
        env = self.env
        turn = self.turn
        config = env.config
        agent = effective(config, turn.agent)
        if agent != turn.agent:
            log.info(
                "Effort %s is clamped to %s for %s", turn.agent.effort, agent.effort, agent.model
            )
        variables = environment(env, turn.workspace, self.provider, turn.variables, self._openings)
        cwd = Path(turn.variables.get(REPOSITORY) or env.home.workspace(turn.workspace))
        launch = Launch(
            agent,
            config.program(self.provider.name),
            self.provider.flags(config.args_for(turn.workspace, self.provider.name)),
            turn.prompt.replace("\0", ""),
            cwd,
            variables,
            tools=[str(env.home.bin / "enso"), "mcp"],
            extra_folders=[path for path in own_folders(env.home, variables) if path != cwd],
            instructions=turn.instructions,
            price=self._price,
            tool_seconds=config.agent.approval_timeout + CONSENT_MARGIN,
        )
        if turn.session:
            return evolve(launch, resume=turn.session.id)
        return self._in_new_session(launch)

    def _in_new_session(self, launch: Launch) -> Launch:
        if self.provider.assigns_session:
            return evolve(launch, resume=None, assign=str(uuid.uuid4()))
        return evolve(launch, resume=None)

    async def _attempt(self) -> Outcome:
        """Run the turn in the conversation's warm process, or else in a new one."""
        pool = self.env.parts.pool
        continuity = self.turn.continuity
        if continuity is None:
            return await self._attempt_alone()
        if self._leaves_placeholders_in_a_repository:
            await pool.release(continuity.key)
            return await self._attempt_alone()
        launch = self._transcript.launch
        fixed = self._fixed_at_start(launch)
        had_background = pool.has_background(continuity.key)
        process = await pool.take(continuity.key, fixed, launch.resume)
        if process is not None:
            heard = process.protocol.lines_heard
            outcome = await self._take_turn(process)
            if process.protocol.lines_heard == heard:  # It had died, and never saw the prompt.
                self._transcript.failure = None
                process = None
        if process is None:
            self._ended_background |= had_background
            process = await self._new_process()
            await pool.start(process)
            outcome = await self._take_turn(process)
        pool.keep(process, fixed, outcome, continuity, self.env.config.agent)
        return outcome

    @property
    def _leaves_placeholders_in_a_repository(self) -> bool:
        """Whether it has Enso's wrapper there, whose empty files must not outlast the turn."""
        is_wrapped = not self.provider.has_own_sandbox and self._is_confined
        return is_wrapped and REPOSITORY in self.turn.variables

    @property
    def _is_confined(self) -> bool:
        return is_confined(self.env.config, self.turn.workspace, self.provider)

    async def _attempt_alone(self) -> Outcome:
        """Nothing outlives this turn, since what follows a run may depend on its having stopped."""
        process = await self._new_process()
        async with trio.open_nursery() as nursery:
            # Shielded, so that a cancelled turn can still be wound up through its pipes.
            nursery.start_soon(_run_shielded, process)
            try:
                outcome = await self._take_turn(process)
            finally:
                process.close()
        if process.protocol.takes_more_turns or process.exit_code is None:
            return outcome
        return evolve(outcome, exit_code=process.exit_code)

    async def _new_process(self) -> AgentProcess:
        launch = self._transcript.launch
        confined = await confine(self.env, self.provider, launch, self._openings, self._series)
        protocol = self._protocol(confined)
        if not protocol.can_assign_session:
            self._transcript.launch = evolve(launch, assign=None)
        identity = CallingAgent(launch.tool_env, provider=self.provider.name, has_acted=False)
        return AgentProcess(protocol, identity, self.env.agents)

    @property
    def _series(self) -> str:
        """What this turn shares with the others of its conversation or run, which never overlap."""
        continuity = self.turn.continuity
        if continuity is None and not any(name in self.turn.variables for name in _RUN_IDS):
            return ""
        caller = self._transcript.launch.tool_env | {TURN_ID: ""}
        return repr((continuity and continuity.key, sorted(caller.items())))

    def _protocol(self, launch: Launch) -> Protocol:
        """A live one, unless the CLI has none or one of the owner's flags rules it out."""
        try:
            live = self.provider.live(launch)
            if live is not None:
                return live
        except UnsupportedFlag as flag:
            title = self.provider.title
            log.warning("%s cannot run live with %s: no approvals or steering", title, flag)
        if self._mode == "plan":
            raise EnsoError(f"{self.provider.title} {NO_PLAN_MODE}")
        return OneShot(self.provider, launch)

    async def _take_turn(self, process: AgentProcess) -> Outcome:
        transcript = self._transcript
        protocol = process.protocol

        def tell(event: Event) -> None:
            transcript.add(event)
            self._note(event, process)

        with suppress(KeyError):
            self._started_as = int(protocol.launch.env[TURN_ID])
        self.control.process = process
        consultation = Consultation(transcript, self.approver)
        async with trio.open_nursery() as requests:
            relay = Relay(requests, consultation, process.identity, tell, self._limit.paused)
            with process.identity.in_turn(transcript.launch.tool_env, self._consent):
                listener = relay.listener(self.control.underway)
                has_result = await process.take_turn(transcript.launch.prompt, listener, self._mode)
            self.control.process = None
            requests.cancel_scope.cancel()
        consultation.close()
        if has_result:
            return transcript.outcome(0, "")
        if protocol.takes_more_turns and not transcript.failure and not process.exit_code:
            transcript.add(Failed("it exited in the middle of the turn", "other"))
        last_words = process.stderr.text
        if process.exit_code:
            log.warning(
                "%s exited %d: %s", self.provider.name, process.exit_code, last_words[-2000:]
            )
        return transcript.outcome(process.exit_code, last_words)

    def _note(self, event: Event, process: AgentProcess) -> None:
        match event:
            case ToolUsed():
                process.identity.has_acted = True
            case HostBlocked() | PathsAllowed():
                self._widening.events.append(event)
            case BackgroundCommands(count):
                process.background_commands = count
            case Refused(call) if self.approver is not None:
                self.approver.note_refusal(call)
        if self.on_event is not None:
            self.on_event(event)

    async def _consent(self, request: ConsentRequest) -> str | None:
        if self.approver is None:
            return "Nobody can be asked."
        self._widening.has_asked = True
        with self._limit.paused():
            decision = await self.approver.consent(request)
        if decision.allowed:
            return None
        return Silence(decision.reason) if decision.unanswered else decision.reason

    def _fixed_at_start(self, launch: Launch) -> object:
        """A process cannot change its flags or environment, and reads its instructions once."""
        env = {name: value for name, value in launch.env.items() if name != TURN_ID}
        edited = []
        for root in (self.env.home.root, launch.cwd):
            for name in ("AGENTS.md", "skills"):
                with suppress(OSError):
                    edited.append(Path(root, name).stat().st_mtime_ns)
        with suppress(OSError):  # It lists its tools once, too.
            edited.append((self.env.home.secrets / "mcp").stat().st_mtime_ns)
        fixed = evolve(launch, prompt="", env=env, resume=None, assign=None, price=None)
        config = self.env.config
        sandbox = (self._is_confined, self._openings)
        return fixed, edited, sandbox, config.memory.enabled, config.guest_workspaces


async def _run_shielded(process: AgentProcess) -> None:
    with trio.CancelScope(shield=True):
        await process.run()
