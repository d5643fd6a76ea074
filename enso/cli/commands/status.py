from collections.abc import Iterator
from typing import Any

import click

from enso.cli.kit import call, json_option, report


@click.command()
@json_option
def status() -> None:
    """Show the live actor tree, the queues, and whether each transport is receiving.

    Example: enso status
    """
    result = call("service.status")
    report(result, lambda: "\n".join(_describe(result)))


def _describe(result: dict[str, Any]) -> Iterator[str]:
    if result["running"]:
        if result["mode"] == "serve":
            how = ""
        else:
            how = ", only for as long as `enso chat` is open"
        yield f"Enso {result['version']} is running (pid {result['pid']}{how})."
    elif result["problems"]:
        yield "Enso is not running."
    else:
        yield "Enso is not running. Start it: enso serve"
    yield from (f"Problem: {problem}" for problem in result["problems"])
    for name, health in result["transports"].items():
        if health["receiving"]:
            state = "receiving"
        else:
            state = "NOT receiving"
        yield f"{name}: {state} ({health['detail']})"
    outbox = result["outbox"]
    yield f"Turns running or queued: {sum(result['turns'].values())}"
    yield f"Messages to deliver: {outbox['queued']}, parked: {outbox['parked']}"
    yield f"Last scheduler tick: {result['last_tick'] or 'never'}"
    if result["tree"]:
        yield ""
        yield from _draw(result["tree"], "", "")


def _draw(node: dict[str, Any], branch: str, indent: str) -> Iterator[str]:
    facts = [node["state"], *(f"{key} {node[key]}" for key in ("mailbox", "restarts") if node[key])]
    if node["last_error"]:
        facts.append(f"last crash: {node['last_error']}")
    yield f"{branch}{node['name']}  {', '.join(facts)}"
    for child in node["children"]:
        if child is node["children"][-1]:
            twig = "└─ "
            stem = "   "
        else:
            twig = "├─ "
            stem = "│  "
        yield from _draw(child, indent + twig, indent + stem)
