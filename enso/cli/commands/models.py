from typing import Any

import click

from enso.cli.kit import call, echo, json_option, report, report_rows, wants_json


def _price(row: dict[str, Any]) -> str:
    costs = (row["input_cost"], row["output_cost"])
    if None in costs:
        return ""
    return "${:g} / ${:g}".format(*costs)


def _notes(row: dict[str, Any]) -> str:
    notes = {
        "configured": row["configured"],
        "deprecated": row["deprecated"],
        "no tools": row["tools"] is False,
    }
    return ", ".join(note for note, holds in notes.items() if holds)


@click.command()
@click.option("--all", "everything", is_flag=True, help="List the whole catalog.")
@click.option("--refresh", is_flag=True, help="Fetch the catalog even if a recent copy is here.")
@json_option
def models(everything: bool, refresh: bool) -> None:
    """List models for your providers, from models.dev or a cached copy.

    Example: enso models --all
    """
    found = call("providers.models.list", all=everything, refresh=refresh)
    if wants_json():
        return report(found, "")
    if found["warning"]:
        echo(f"warning: {found['warning']}", err=True)
    return report_rows(
        found["models"],
        {
            "Provider": "provider",
            "Model": "model",
            "Context": lambda row: row["context"] and f"{row['context']:,}",
            "In / out per 1M": _price,
            "Efforts": lambda row: " ".join(row["efforts"]),
            "Notes": _notes,
        },
        "No models to list.",
    )
