import click

from enso.cli.kit import TEXT, call, json_option, report, report_rows

_COLUMNS = {"Number": "number", "State": "state", "Chat": "conversation", "Request": "request"}


@click.command()
@click.argument("words", nargs=-1, type=TEXT, metavar="REQUEST | list | stop NUMBER")
@json_option
def bg(words: tuple[str, ...]) -> None:
    """Do long work beside the chat, which stays free; or list such work, or stop it.

    Another agent takes the request. It knows the last exchanges, and reports to the chat.

    Example: enso bg "Compare the three quotes in uploads/"
    """
    match words:
        case () | ("list" | "status",):
            report_rows(call("chat.background.list"), _COLUMNS, "No background work is under way.")
        case ("stop" | "cancel", number) if number.isdecimal():
            said = call("chat.background.stop", number=int(number))
            report({"ok": True, "number": int(number)}, said)
        case ("stop" | "cancel",) | ("stop" | "cancel", _):
            raise click.UsageError("Give the number that `enso bg list` shows: enso bg stop 3")
        case _:
            started = call("chat.background.start", request=" ".join(words))
            said = f"Started background work {started['number']}."
            report(started, f"{said} It reports to the chat, so do not wait for it.")
