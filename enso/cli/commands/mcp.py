import sys

import click


@click.command()
def mcp() -> None:
    """Serve Enso's tools to an MCP client, on stdin and stdout.

    Example: enso mcp
    """
    from enso.tools.mcp import serve

    serve(sys.stdin.buffer, sys.stdout.buffer)
