"""How every door calls an operation. Light to import: the heavy way is loaded only if needed."""

import json
import os
from pathlib import Path
from typing import Any

from enso.core import client
from enso.core.errors import EnsoError
from enso.home.paths import Home


def call(operation: str, /, on_event: client.OnEvent | None = None, **args: Any) -> Any:
    """Carry out an operation in the service or, if none is running, in this process.

    Arguments that are None are left out, so that the request's defaults apply. The result is
    plain JSON data; an expected failure raises EnsoError.
    """
    home = Home.locate()
    request = client.request_for(operation, {k: v for k, v in args.items() if v is not None})
    door = os.environ.get(client.DOOR)
    try:
        return client.send(Path(door or home.socket), request, on_event)
    except client.NoService:
        if door:
            raise EnsoError(
                "The run that started this has ended, so Enso cannot be reached."
            ) from None
        from enso.service.local import run_locally

        # Through JSON, so that the handler gets just what the socket would have given it.
        return run_locally(home, json.loads(json.dumps(request)), on_event)
