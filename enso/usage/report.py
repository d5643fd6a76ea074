"""The usage report. A day is a calendar day in the configured zone."""

from datetime import datetime, time, timedelta, tzinfo

import apsw

from enso.config.model import Config
from enso.core.text import count
from enso.core.times import from_ms, now
from enso.usage import store
from enso.usage.model import Report, UsageTotal, cost, dollars

MAX_LINES_IN_CHAT = 10


def midnight(at: datetime, zone: tzinfo, days_later: int = 0) -> datetime:
    return datetime.combine(at.astimezone(zone).date() + timedelta(days_later), time(), zone)


def day_total(db: apsw.Connection, at: datetime, zone: tzinfo) -> UsageTotal:
    """What was spent on the day that `at` falls in, under the name of its date."""
    start = midnight(at, zone)
    return store.between(db, str(start.date()), start, midnight(at, zone, 1))


def cost_today(db: apsw.Connection, zone: tzinfo) -> float:
    """A row with a later date came from a wrong clock, and does not count."""
    return day_total(db, now(), zone).cost_usd or 0.0


def _daily(db: apsw.Connection, since: datetime, zone: tzinfo) -> list[UsageTotal]:
    """A line for each day that had a turn, oldest first."""
    days = []
    while (first := store.first_from(db, since)) is not None:
        start = from_ms(first)  # Not its midnight: the report may begin in the middle of a day.
        since = midnight(start, zone, 1)
        days.append(store.between(db, str(start.astimezone(zone).date()), start, since))
    return days


def report(db: apsw.Connection, since: datetime, config: Config) -> Report:
    return Report(
        since,
        next(iter(store.grouped(db, since, "total")), UsageTotal("total")),
        _daily(db, since, config.zone),
        store.grouped(db, since, "workspace"),
        store.grouped(db, since, "job"),
        store.grouped(db, since, "model"),
        cost_today(db, config.zone),
        config.agent.daily_budget_usd,
    )


def for_chat(spent: Report, zone: tzinfo) -> str:
    """The report as short lists, since a table does not fit a phone."""
    since = f"{spent.since.astimezone(zone):%Y-%m-%d %H:%M}"
    if not spent.total.turns:
        return f"No agent has run since {since}."
    blocks = [f"Since {since}: {_figures(spent.total)}"]
    if spent.budget_usd is not None:
        blocks.append(f"Today: {dollars(spent.today_usd)} of {dollars(spent.budget_usd)}")
    groups = spent.days[::-1], spent.workspaces, spent.jobs, spent.models
    for title, lines in zip(("day", "workspace", "job", "model"), groups, strict=True):
        rows = [f"- `{line.name}`: {_figures(line)}" for line in lines[:MAX_LINES_IN_CHAT]]
        rest = lines[MAX_LINES_IN_CHAT:]
        if rest:
            rows.append(f"- and {len(rest)} more, in `enso usage`")
        blocks.append("\n".join([f"**By {title}**", *rows]))
    return "\n\n".join(blocks)


def _figures(line: UsageTotal) -> str:
    counts = [line.input_tokens, line.cached_tokens, line.output_tokens]
    known = [tokens for tokens in counts if tokens is not None]
    if known:
        tokens = count(sum(known), "token")
    else:
        tokens = "tokens unknown"
    return f"{count(line.turns, 'turn')}, {tokens}, cost {cost(line)}"
