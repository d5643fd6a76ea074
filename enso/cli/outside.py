"""Calling an operation that needs the shell's environment, or must outlast the service."""

import os
import shlex
import sys
from typing import Any

from enso.core import client
from enso.core.errors import EnsoError
from enso.home.paths import Home
from enso.service.door import call


def was_started_by_enso() -> bool:
    return "ENSO_LINEAGE" in os.environ  # `core.lineage` has this name, but is slow to import.


def refuse_in_sandbox() -> None:
    """For a command that works on the home's own files, which a sandbox does not hold."""
    if client.DOOR in os.environ:
        again = shlex.quote(shlex.join(["enso", *sys.argv[1:]]))
        raise EnsoError(
            "That cannot be done from inside the sandbox.",
            hint=f"To have the owner asked, run: enso outside {again}",
        )


def call_outside(operation: str, /, on_event: client.OnEvent | None = None, **args: Any) -> Any:
    """Like `call`, but in this process even if the service is up.

    A process that Enso started still asks the service, as it may be in a sandbox.
    """
    if was_started_by_enso():
        return call(operation, on_event, **args)
    from enso.service.local import run_locally

    request = client.request_for(operation, {k: v for k, v in args.items() if v is not None})
    return run_locally(Home.locate(), request, on_event)
