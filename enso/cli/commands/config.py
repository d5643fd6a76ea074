import json

import click

from enso.cli.kit import FILE_TEXT, TEXT, Group, call, report, report_findings


@click.group(cls=Group)
def config() -> None:
    """Read and change config.json. A change applies from the next turn.

    Example: enso config set timezone Europe/Berlin
    """


@config.command()
def show() -> None:
    """Print the file with its tokens hidden, and its hash.

    Example: enso config show --json
    """
    shown = call("settings.show")
    body = json.dumps(shown["config"], indent=2, ensure_ascii=False)
    report(shown, f"# {shown['path']}, hash {shown['hash']}\n{body}")


@config.command()
@click.argument("path", default="")
def get(path: str) -> None:
    """Print one key's value or default, or without PATH all of them. Tokens are hidden.

    Example: enso config get defaults.model
    """
    value = call("settings.get", path=path)
    shown = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    report(value, shown)


@config.command()
def check() -> None:
    """Name every problem in the file, by path.

    Example: enso config check
    """
    report_findings(call("settings.check"), "config.json is valid.")


@config.command()
def schema() -> None:
    """Print the file's JSON Schema.

    Example: enso config schema
    """
    shape = call("settings.schema")
    report(shape, json.dumps(shape, indent=2))


@config.command()
@click.option("--file", "text", type=FILE_TEXT, required=True, help="The new file, or - for stdin.")
@click.option("--expected-hash", help="Refuse if the present file no longer has this hash.")
def apply(text: str, expected_hash: str | None) -> None:
    """Replace the whole file, if the new one is valid.

    Example: enso config apply --file config.json
    """
    report_findings(call("settings.apply", text=text, expected_hash=expected_hash), "Saved.")


@config.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("path")
@click.argument("value", type=TEXT)
def set_value(path: str, value: str) -> None:
    """Set one key. VALUE is JSON or plain text, or - for stdin.

    `enso config get` lists all keys. These are often wanted:

    \b
    quiet_hours              Like 22:00-07:00. Reminders and replies still come.
    agent.daily_budget_usd   Holds jobs, beats and tasks. Chat counts, but goes on.
    agent.background         {"provider": ..., "model": ..., "effort": ...}
    agent.fallback           A list of those, for a usage limit. See: enso models

    Example: enso config set bindings.telegram:123456 default
    """
    report_findings(call("settings.set", path=path, value=value), f"Set {path}.")


@config.command()
@click.argument("path")
def unset(path: str) -> None:
    """Remove one key.

    Example: enso config unset timezone
    """
    report_findings(call("settings.unset", path=path), f"Removed {path}.")
