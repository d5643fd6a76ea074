"""The one turn runner, for chat, jobs, beats and tasks."""

import json
import logging
import os
import uuid
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack

import trio
from attrs import evolve

from enso.core import processes
from enso.core.errors import EnsoError
from enso.core.text import duration
from enso.operations import Env
from enso.providers import store
from enso.providers.base import Launch, Provider
from enso.providers.catalog import CATALOG
from enso.providers.model import Event, Failed, Outcome, Said, Turn, Usage
from enso.providers.transcript import MISSHAPEN, Transcript

OnEvent = Callable[[Event], None]
Execute = Callable[[Transcript, OnEvent | None], Awaitable[Outcome]]
log = logging.getLogger(__name__)


async def run_turn(
    env: Env,
    turn: Turn,
    on_event: OnEvent | None = None,
    stop: trio.CancelScope | None = None,
    execute: Execute | None = None,
) -> Outcome:
    """Run a turn. Whatever goes wrong with the provider is in the outcome, not raised.

    Cancelling `stop` ends the turn but still returns its outcome, so that the session survives.
    A session that the CLI has forgotten is replaced, once. The caller holds the slot.
    The CLI runs once and exits, unless `execute` is a live line's.
    """
    provider, execute = CATALOG[turn.agent.provider], execute or run_once
    try:
        launch = _launch(env, provider, turn)
    except EnsoError as error:
        return Outcome(turn.agent, "error", error=str(error), trouble="other")
    transcript = Transcript(provider, launch, turn.session.totals if turn.session else Usage())
    with stop or trio.CancelScope(), trio.move_on_after(turn.timeout) as clock:
        if not launch.resume or provider.can_resume(launch):
            outcome = await execute(transcript, on_event)
            if not launch.resume or outcome.trouble != "unknown_session" or outcome.tool_ran:
                return outcome
        log.info("%s no longer has session %s; starting anew", provider.name, launch.resume)
        transcript = Transcript(provider, _new_session(provider, launch), Usage())
        return evolve(await execute(transcript, on_event), session_lost=True)
    partial = transcript.outcome(None, "")
    if clock.cancelled_caught:
        reason = f"{provider.title} was stopped after {duration(turn.timeout)}, the time limit."
        return evolve(partial, status="timeout", error=reason)
    return evolve(partial, status="stopped", error="Stopped.")


async def run_background(env: Env, turn: Turn, kind: str, name: str) -> Outcome:
    """Run a turn for a job or beat: wait for a slot, and record what it spent.

    Work started from inside a turn or run borrows that one's slot, or the two could deadlock.
    """
    if env.config.agent.daily_budget_usd is not None:
        turn = evolve(turn, structured=True)  # A batch run does not say what it cost.
    async with AsyncExitStack() as stack:
        if env.caller.is_operator:
            await stack.enter_async_context(env.slots.hold(chat=False))
        outcome = await run_turn(env, turn)
    await env.db.insist(store.record_usage, kind, name, turn.workspace, outcome)
    return outcome


def _launch(env: Env, provider: Provider, turn: Turn) -> Launch:
    config = env.config
    settings, agent = config.provider(provider.name), config.effective(turn.agent)
    if agent != turn.agent:
        log.info("Effort %s is clamped to %s for %s", turn.agent.effort, agent.effort, agent.model)
    variables = env.child_env(turn.workspace, turn.variables)
    launch = Launch(
        agent,
        os.path.expanduser(settings.path or provider.name),
        config.args_for(turn.workspace, provider.name),
        turn.prompt.replace("\0", ""),
        turn.cwd or env.home.workspace(turn.workspace),
        {name: value for name, value in variables.items() if name not in settings.withhold},
        turn.structured,
        tools=[str(env.home.bin / "enso"), "mcp"],
    )
    return (
        evolve(launch, resume=turn.session.id) if turn.session else _new_session(provider, launch)
    )


def _new_session(provider: Provider, launch: Launch) -> Launch:
    ours = provider.assigns_session and launch.structured
    return evolve(launch, resume=None, assign=str(uuid.uuid4()) if ours else None)


async def run_once(transcript: Transcript, on_event: OnEvent | None) -> Outcome:
    provider, launch = transcript.provider, transcript.launch

    def on_line(raw: bytes) -> None:
        for event in parse_line(provider, raw):
            transcript.add(event)
            if on_event is not None:
                on_event(event)

    log.info("Running %s in %s", launch.agent, launch.cwd)
    try:
        command = provider.command(launch)
        finished = await processes.run(
            command.argv,
            cwd=launch.cwd,
            env=launch.env | command.env,
            stdin=command.stdin,
            on_line=on_line if launch.structured else None,
        )
    except processes.CannotStart as error:
        transcript.add(Failed(error.reason, "missing"))
        return transcript.outcome(None, "")
    except EnsoError as error:
        transcript.add(Failed(str(error), "other"))
        return transcript.outcome(None, "")
    if not launch.structured:
        transcript.add(Said(finished.stdout))
    if finished.exit_code:
        log.warning("%s exited %d: %s", provider.name, finished.exit_code, finished.stderr[-2000:])
    return transcript.outcome(finished.exit_code, finished.stderr or finished.stdout)


def parse_line(provider: Provider, raw: bytes) -> list[Event]:
    """A line's events. CLIs print banners and change shapes, and neither should end a turn."""
    try:
        line = json.loads(raw) if raw.lstrip().startswith(b"{") else {}
        return list(provider.events(line))
    except MISSHAPEN:
        log.debug("Unreadable line from %s: %r", provider.name, raw[:200])
        return []
