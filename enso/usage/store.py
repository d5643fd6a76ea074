"""Sums over the usage rows, which `providers.store` writes."""

from datetime import datetime
from typing import Literal

import apsw
from attrs import astuple

from enso.core.times import now
from enso.providers.model import Outcome
from enso.store import fetch, scalar
from enso.usage.model import UsageTotal

Grouping = Literal["total", "workspace", "job", "model"]
_NAMES: dict[Grouping, str] = {
    "total": "'total'",
    "workspace": "workspace",
    "job": "iif(kind = 'chat', kind, kind || ':' || name)",
    "model": "provider || ' ' || model",
}
_SUMS = """
    count(*) AS turns, sum(input_tokens) AS input_tokens, sum(cached_tokens) AS cached_tokens,
    sum(output_tokens) AS output_tokens, round(sum(cost_usd), 6) AS cost_usd,
    count(*) - count(cost_usd) AS unpriced
"""


def grouped(db: apsw.Connection, since: datetime, by: Grouping) -> list[UsageTotal]:
    """Sum the usage by group, the most expensive group first."""
    sql = f"SELECT {_NAMES[by]} AS name, {_SUMS} FROM _enso_usage WHERE at >= ? GROUP BY 1"
    return fetch(db, UsageTotal, f"{sql} ORDER BY 6 DESC, 2 DESC, 1", (since,))


def between(db: apsw.Connection, name: str, start: datetime, end: datetime) -> UsageTotal:
    sql = f"SELECT ? AS name, {_SUMS} FROM _enso_usage WHERE at >= ? AND at < ?"
    return fetch(db, UsageTotal, sql, (name, start, end))[0]


def first_from(db: apsw.Connection, since: datetime) -> int | None:
    at: int | None = scalar(db, "SELECT min(at) FROM _enso_usage WHERE at >= ?", (since,))
    return at


def record_usage(
    db: apsw.Connection, kind: str, name: str, workspace: str, outcome: Outcome
) -> None:
    if outcome.failure == "missing":
        return
    agent = outcome.agent
    db.execute(
        """
        INSERT INTO _enso_usage (at, kind, name, workspace, provider, model,
                                 input_tokens, cached_tokens, output_tokens, cost_usd)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
        """,
        (now(), kind, name, workspace, agent.provider, agent.model, *astuple(outcome.usage)),
    )
