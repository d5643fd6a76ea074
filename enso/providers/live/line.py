"""A turn's line to a live process, and the processes kept warm between turns."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio
from attrs import Factory, define, evolve, frozen

from enso.config.model import Config
from enso.home.paths import Home
from enso.providers.base import Launch
from enso.providers.live.acp import GrokAcp, OpenCodeAcp
from enso.providers.live.app_server import AppServer
from enso.providers.live.dialect import Answer, Audience, Dialect, Unsupported
from enso.providers.live.process import LiveProcess
from enso.providers.live.stream_json import StreamJson
from enso.providers.model import Event, Failed, Outcome, Question, Refused
from enso.providers.runner import OnEvent, run_once
from enso.providers.transcript import Transcript

DIALECTS: dict[str, type[Dialect]] = {
    "claude": StreamJson,
    "codex": AppServer,
    "grok": GrokAcp,
    "opencode": OpenCodeAcp,
}
TURN_ID = "ENSO_TURN_ID"
log = logging.getLogger(__name__)


@frozen
class Kept:
    process: LiveProcess
    setting: object  # All that was fixed when it started.
    session: str | None


@define
class Warm:
    """The processes that are between turns, by conversation, the longest idle first."""

    _kept: dict[str, Kept] = Factory(dict)

    def keep(self, conversation: str, kept: Kept, seconds: float, cap: int) -> None:
        kept.process.rest(seconds)
        # One that is closing stays listed, so that its successor waits for the session's files.
        self._kept = {key: it for key, it in self._kept.items() if not it.process.ended.is_set()}
        self._kept[conversation] = kept
        for oldest in [it for it in self._kept.values() if it.process.usable][:-cap]:
            oldest.process.close()

    async def take(self, key: str, setting: object, session: str | None) -> LiveProcess | None:
        """The conversation's process if it suits. If not, it has ended when this returns."""
        if not (kept := self._kept.pop(key, None)):
            return None
        if session and kept.process.usable and (kept.setting, kept.session) == (setting, session):
            return kept.process
        kept.process.close()
        await kept.process.ended.wait()
        return None


@define
class Line:
    """Carries one chat turn. Give `execute` to `run_turn`."""

    warm: Warm
    conversation: str
    home: Home
    config: Config
    keep_seconds: float
    spawn: Callable[[Callable[[], Awaitable[None]]], None]  # Into a nursery that outlives the turn.
    ask: Callable[[Question], Awaitable[bool]]
    underway: trio.Event  # Set once `steer` can give its answer.
    acted_as: set[int] = Factory(set)  # The turn ids in the environment of the processes used.
    _process: LiveProcess | None = None

    async def steer(self, text: str) -> bool:
        return self._process is not None and await self._process.steer(text)

    async def execute(self, transcript: Transcript, on_event: OnEvent | None) -> Outcome:
        launch = evolve(transcript.launch, asks=self.config.agent.approvals)
        setting = self._setting(launch)
        if process := await self.warm.take(self.conversation, setting, launch.resume):
            heard = process.heard
            outcome = await self._take(process, setting, transcript, on_event)
            if process.heard > heard:
                return outcome
            transcript.failure = None  # It died in its sleep, and never saw the prompt.
        if not (dialect := _dialect(transcript, launch)):
            self.underway.set()
            return await run_once(transcript, on_event)
        log.info("Starting %s, live, in %s", launch.agent, launch.cwd)
        if not isinstance(dialect, StreamJson):  # In the others, the CLI names a new session.
            transcript.launch = evolve(launch, assign=None)
        process = LiveProcess(dialect)
        self.spawn(process.run)
        return await self._take(process, setting, transcript, on_event)

    async def _take(
        self,
        process: LiveProcess,
        setting: object,
        transcript: Transcript,
        on_event: OnEvent | None,
    ) -> Outcome:
        def tell(event: Event) -> None:
            transcript.add(event)
            if on_event is not None:
                on_event(event)

        async def relay(question: Question, answer: Answer) -> None:
            if not (allowed := self.config.agent.approvals and await self.ask(question)):
                tell(Refused(question.tool))
            answer(allowed)

        self._process = process
        self.acted_as.add(int(process.dialect.launch.env[TURN_ID]))
        async with trio.open_nursery() as questions:
            audience = Audience(tell, lambda *it: questions.start_soon(relay, *it), self.underway)
            whole = await process.take(transcript.launch.prompt, audience)
            self._process = None
            if not whole and not transcript.failure and not process.exit_code:
                tell(Failed("it exited in the middle of the turn", "other"))
            outcome = transcript.outcome(process.exit_code if not whole else 0, process.stderr.text)
            # After a failure a new process is the better bet: it sees a new sign-in, for one.
            seconds = self.keep_seconds if outcome.status == "ok" else 0
            kept = Kept(process, setting, outcome.session.id if outcome.session else None)
            self.warm.keep(self.conversation, kept, seconds, self.config.agent.max_live)
            questions.cancel_scope.cancel()
        return outcome

    def _setting(self, launch: Launch) -> object:
        """A process cannot change its flags or environment, and reads its instructions once."""
        env = {name: value for name, value in launch.env.items() if name != TURN_ID}
        edited = []
        for root in (self.home.root, launch.cwd):
            for name in ("AGENTS.md", "skills"):
                with suppress(OSError):
                    edited.append((root / name).stat().st_mtime_ns)
        fixed = evolve(launch, prompt="", env=env, resume=None, assign=None)
        return fixed, edited, self.config.memory.enabled


def _dialect(transcript: Transcript, launch: Launch) -> Dialect | None:
    provider = transcript.provider
    try:
        return DIALECTS[provider.name](provider, launch) if provider.name in DIALECTS else None
    except Unsupported as flag:
        log.warning("%s cannot run live with %s: no approvals or steering", provider.title, flag)
        return None
