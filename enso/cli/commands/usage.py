from typing import Any

import click

from enso.cli.kit import call, echo, json_option, report, report_rows, wants_json
from enso.core.text import to_the_minute

_GROUPS = {"days": "Day", "workspaces": "Workspace", "jobs": "Job", "models": "Model"}


@click.command()
@click.option("--since", default="7d", show_default=True, help="A span (12h, 30d) or a date.")
@json_option
def usage(since: str) -> None:
    """Show tokens and cost by day, workspace, job and model.

    A figure that a provider does not report is shown as unknown, never as zero.

    Example: enso usage --since 30d
    """
    from enso.usage.model import UsageTotal, cost, dollars

    spent = call("usage.report", since=since)
    start = to_the_minute(spent["since"])
    if wants_json() or not spent["total"]["turns"]:
        return report(spent, f"No agent has run since {start}.")
    figures: dict[str, Any] = {
        "Turns": "turns",
        "Input": lambda line: _tokens(line["input_tokens"]),
        "Cached": lambda line: _tokens(line["cached_tokens"]),
        "Output": lambda line: _tokens(line["output_tokens"]),
        "Cost": lambda line: cost(UsageTotal(**line)),
    }
    for group, title in _GROUPS.items():
        report_rows(spent[group], {title: "name", **figures}, "")
        echo()
    budget = spent["budget_usd"]
    if budget is not None:
        echo(f"Today: {dollars(spent['today_usd'])} of {dollars(budget)}")
    return echo(f"Cost since {start}: {cost(UsageTotal(**spent['total']))}")


def _tokens(number: int | None) -> str:
    if number is None:
        return "unknown"
    return f"{number:,}"
