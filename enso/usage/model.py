"""Totals of what provider turns spent."""

from datetime import datetime

from attrs import frozen


@frozen
class UsageTotal:
    """The sum over some turns. A figure that none of them reported is None."""

    name: str
    turns: int = 0
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    unpriced: int = 0  # How many of the turns have no cost in `cost_usd`.


@frozen
class Report:
    since: datetime
    total: UsageTotal
    days: list[UsageTotal]
    workspaces: list[UsageTotal]
    jobs: list[UsageTotal]  # Chat as one line, then each job and beat.
    models: list[UsageTotal]
    today_usd: float
    budget_usd: float | None


def dollars(amount: float) -> str:
    if 0 < amount < 0.01:
        return f"${amount:.4f}"
    return f"${amount:,.2f}"


def cost(line: UsageTotal) -> str:
    if line.cost_usd is None:
        return "unknown"
    return dollars(line.cost_usd) + (f" + {line.unpriced:,} unknown" if line.unpriced else "")
