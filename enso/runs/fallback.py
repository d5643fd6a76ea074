"""Handing a turn to the next agent of `agent.fallback` when the one before cannot take it."""

import logging
from collections.abc import Awaitable, Callable

from enso.config.agents import Agent
from enso.config.model import Config
from enso.providers.catalog import effective, provider_for
from enso.providers.model import Outcome

# It is given the agent to ask, and the outcome of the one before it, if there was one.
Ask = Callable[[Agent, Outcome | None], Awaitable[Outcome]]
_REASONS = {"rate_limit": "hit a usage limit", "outage": "cannot reach its model"}
log = logging.getLogger(__name__)


async def ask_in_turn(config: Config, agent: Agent, ask: Ask, *, is_midway: bool) -> list[Outcome]:
    """Ask the agent, and then each fallback for as long as nothing can have been done.

    Work that `is_midway` stays with its agent, since only that one's session knows how far it got.
    """
    tried = [await ask(agent, None)]
    for spare in config.agent.fallback:
        last = tried[-1]
        could_not_begin = last.status == "error" and last.failure in _REASONS and not last.tool_ran
        if could_not_begin and spare != agent and not is_midway:
            log.warning("Falling back to %s: %s", spare, last.error)
            tried.append(await ask(spare, last))
    return tried


def remark(config: Config, outcome: Outcome, spare: Agent) -> str:
    """Say why the turn went to this other agent."""
    title = provider_for(config, outcome.agent.provider).title
    reason = _REASONS[outcome.failure or ""]
    label = effective(config, spare).label
    return f"{title} ({outcome.agent.model}) {reason}, so this went to {label}."
