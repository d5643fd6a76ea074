"""The daily budget. Every turn counts towards it, and only background work is held by it."""

import apsw

from enso.core.place import Place
from enso.core.times import now
from enso.operations import Env
from enso.outbox import store as outbox
from enso.outbox.places import fallback_place
from enso.store.marks import get_mark, set_mark
from enso.usage import store
from enso.usage.model import dollars
from enso.usage.report import midnight

_MARK = "budget:announced"


async def background_held(env: Env) -> str | None:
    """Why background work may not start a provider now, or None if it may.

    The first refusal of a day also tells the user.
    """
    config = env.config
    if (budget := config.agent.daily_budget_usd) is None:
        return None
    today = midnight(now(), config.zone)
    spent, told = await env.db.read(lambda db: (store.cost_since(db, today), get_mark(db, _MARK)))
    if spent < budget:
        return None
    reason = f"Today's spend of {dollars(spent)} has reached the daily budget of {dollars(budget)}."
    if told != (occasion := f"{today.date()} {budget}"):
        place = fallback_place(env)
        await env.db.insist(_announce, occasion, place, reason)
        env.changed("outbox", place.chat)
    return reason


def _announce(db: apsw.Connection, occasion: str, place: Place, reason: str) -> None:
    if set_mark(db, _MARK, occasion):
        notice = (
            f"{reason} Jobs, beats and tasks start no agent until midnight; chat goes on. To "
            "raise the budget, run `enso config set agent.daily_budget_usd AMOUNT`."
        )
        outbox.add_background(db, place, notice, "enso")
