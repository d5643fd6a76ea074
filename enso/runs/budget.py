"""The daily budget. Every turn counts towards it, and only background work is held by it."""

import apsw

from enso.config.model import Config
from enso.core.times import now
from enso.engine import Env
from enso.outbox import notices
from enso.usage.model import dollars
from enso.usage.report import cost_today, midnight


def exhaustion(db: apsw.Connection, config: Config) -> str | None:
    """The sentence that says that today's budget is spent, if it is."""
    budget = config.agent.daily_budget_usd
    if budget is None:
        return None
    spent = cost_today(db, config.zone)
    if spent < budget:
        return None
    return f"Today's spend of {dollars(spent)} has reached the daily budget of {dollars(budget)}."


async def background_held(env: Env) -> str | None:
    """Why background work may not start a provider now, or None if it may.

    The first refusal of a day also tells the user.
    """
    config = env.config
    budget = config.agent.daily_budget_usd
    if budget is None:
        return None
    reason = await env.db.read(exhaustion, config)
    if reason is None:
        return None
    occasion = f"{midnight(now(), config.zone).date()} {budget}"
    text = (
        f"{reason} Jobs, follow-ups and tasks start no agent until midnight; chat goes on. To "
        "raise the budget, run `enso config set agent.daily_budget_usd AMOUNT`."
    )
    await notices.tell_owner(env, "budget", occasion, text)
    return reason
