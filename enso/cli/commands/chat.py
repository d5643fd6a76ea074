import sys

import click

from enso.cli.kit import PATH, TEXT, json_option, read_stdin


@click.command()
@click.argument("text", required=False, type=TEXT)
@click.option("--workspace", "-w", default="default", help="The workspace to talk to.")
@click.option("--repo", type=PATH, help="A Git repository to work in, from now until `/repo off`.")
@json_option
def chat(text: str | None, workspace: str, repo: str | None) -> None:
    """Talk to Enso in this terminal.

    With TEXT or piped input, sends it as one message, prints the replies and exits. Attaches to
    the running service, or else runs one for as long as the conversation lasts.

    Example: enso chat "What is in my drafts folder?"
    """
    from enso.cli import first_run, terminal

    if text is None and not sys.stdin.isatty():
        text = read_stdin().removesuffix("\n")
    first_run.prepare(interactive=text is None)
    if text is None:
        terminal.converse(workspace, repo)
    else:
        terminal.ask_once(workspace, text, repo)
