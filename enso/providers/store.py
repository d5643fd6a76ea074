"""What each provider turn spent."""

import apsw
from attrs import astuple

from enso.core.times import now
from enso.providers.model import Outcome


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
