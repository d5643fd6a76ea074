import click

from enso.cli.kit import TEXT, call, json_option, report, report_rows


class _StartsByDefault(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self.commands:
            args = ["start", *args]
        return super().resolve_command(ctx, args)


@click.group(cls=_StartsByDefault, context_settings={"ignore_unknown_options": True})
def bg() -> None:
    """Do long work beside the chat, which stays free. `enso bg REQUEST` starts it.

    Example: enso bg "Compare the three quotes in uploads/"
    """


@bg.command()
@click.argument("request", type=TEXT)
@json_option
def start(request: str) -> None:
    """Hand a request to another agent, which knows the last exchanges and reports to the chat.

    Example: enso bg start "Compare the three quotes in uploads/"
    """
    started = call("chat.background.start", request=request)
    number = started["number"]
    report(started, f"Started background work {number}. It reports to the chat, so do not wait.")


@bg.command("list")
@json_option
def list_work() -> None:
    """List the background work that is under way.

    Example: enso bg list
    """
    columns = {"Number": "number", "State": "state", "Chat": "conversation", "Request": "request"}
    report_rows(call("chat.background.list"), columns, "No background work is under way.")


@bg.command()
@click.argument("number", type=int)
@json_option
def stop(number: int) -> None:
    """Stop a piece of background work.

    Example: enso bg stop 3
    """
    said = call("chat.background.stop", number=number)
    report({"ok": True, "number": number}, said)
