"""Running an agent with nobody watching: its slot, its questions, its usage and its refusals."""

from contextlib import AsyncExitStack

import apsw
from attrs import evolve, frozen

from enso.authority.approver import Asker, approver_for
from enso.authority.model import Refusal
from enso.config.agents import Agent
from enso.core.place import Place
from enso.engine import Env
from enso.outbox.buttons import Addressee
from enso.providers.model import Outcome, Turn
from enso.providers.runner import TurnControl
from enso.runs import alerts, store
from enso.runs.briefing import briefed
from enso.runs.continuations import soonest_to_reset
from enso.runs.deeds import run_watched
from enso.runs.fallback import ask_in_turn
from enso.runs.lifecycle import closed_if_cut_short
from enso.usage.store import record_usage


@frozen
class BackgroundWork:
    """The run that a turn is part of."""

    kind: str  # job or beat
    name: str
    run_id: int
    title: str  # How it names itself in a question.
    notify: Place
    allow: tuple[str, ...] = ()
    repository: str | None = None  # A stage's. The stages of one repository share their grants.
    has_slot: bool = False  # Whether it holds a provider slot already.

    @property
    def subject(self) -> str:
        return f"{self.kind}:{self.name}"

    def asker(self, workspace: str) -> Asker:
        """Its rights in that workspace, and where it asks for more."""
        scopes = [self.subject, f"workspace:{workspace}"]
        allow = list(self.allow)
        if self.repository:
            scopes.insert(0, f"repository:{self.repository}")
            allow.append(f"read:{self.repository}")  # A plan is made from the main checkout.
        return Asker(Addressee(self.notify), self.subject, tuple(scopes), self.title, tuple(allow))


async def ask_agent(env: Env, turn: Turn, work: BackgroundWork) -> Outcome:
    """Run the turn on its agent, or else on a fallback.

    If none of them can take it, the outcome is that of the agent whose limit resets first.
    """
    turn = await briefed(env, turn, work.asker(turn.workspace))

    async def ask(agent: Agent, _: Outcome | None) -> Outcome:
        return await _ask_one(env, evolve(turn, agent=agent), work)

    tried = await ask_in_turn(env.config, turn.agent, ask, is_midway=turn.session is not None)
    return soonest_to_reset(tried) or tried[-1]


async def _ask_one(env: Env, turn: Turn, work: BackgroundWork) -> Outcome:
    """Wait for a slot and run the turn. What it spent and was refused is kept even if cancelled.

    Work started from inside a turn or run borrows that one's slot, or the two could deadlock.
    """
    approver = approver_for(env, work.asker(turn.workspace), turn)
    control = TurnControl()

    async def record(_: object = None) -> None:
        if control.outcome is not None:
            spent = (turn.workspace, control.outcome, approver.refusals)
            await env.db.write_with_retry(_record, work, *spent)

    async with closed_if_cut_short(record), AsyncExitStack() as stack:
        if env.caller.is_operator and not work.has_slot:
            await stack.enter_async_context(env.slots.hold(chat=False))
        outcome, _ = await run_watched(env, turn, None, approver, control)
    await record()
    return outcome


def _record(
    db: apsw.Connection,
    work: BackgroundWork,
    workspace: str,
    outcome: Outcome,
    refusals: list[Refusal],
) -> None:
    record_usage(db, work.kind, work.name, workspace, outcome)
    store.add_refusals(db, work.run_id, refusals)
    alerts.tell_of_refusals(db, work.subject, work.title, work.notify, refusals)
