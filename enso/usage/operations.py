"""Reporting what was spent."""

from attrs import frozen

from enso.core.times import parse_since
from enso.operations import ROUTINE, Env, operation
from enso.usage.model import Report
from enso.usage.report import report


@frozen
class Show:
    since: str = "7d"


@operation("usage.report", effect=ROUTINE)
async def show(request: Show, env: Env) -> Report:
    config = env.config
    return await env.db.read(report, parse_since(request.since, config.zone), config)
