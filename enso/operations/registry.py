"""Defining operations, finding them by name and carrying them out.

`jobs.list` lives in `enso.jobs.operations`, and `upkeep.backup.create` in `enso.upkeep.backup`.
A module is imported on first use, so the service carries only what it is asked for.
"""

import importlib
import logging
import re
from collections.abc import Awaitable, Callable
from datetime import UTC
from typing import Any, TypeVar, get_type_hints

from attrs import evolve, frozen

from enso.core.client import PROTOCOL
from enso.core.documents import structure, to_json
from enso.core.errors import EnsoError
from enso.core.redact import redact
from enso.operations.env import Caller, Env

Handler = Callable[[Any, Env], Awaitable[object]]
H = TypeVar("H", bound=Handler)
log = logging.getLogger(__name__)


@frozen
class Nothing:
    """The request of an operation that takes no arguments."""


@frozen
class Operation:
    name: str
    request: type
    handler: Handler
    needs_db: bool
    watches: bool


_operations: dict[str, Operation] = {}


def operation(name: str, *, needs_db: bool = True, watches: bool = False) -> Callable[[H], H]:
    """Register `async def handler(request: SomeAttrsClass, env: Env)`.

    Without `needs_db` it also works, service down, on a missing home or an unusable database.
    One that `watches` only observes: it is cancelled when its caller hangs up and is not counted
    as accepted work. Any other runs to its end.
    """

    def register(handler: H) -> H:
        request = get_type_hints(handler)["request"]
        _operations[name] = Operation(name, request, handler, needs_db, watches)
        return handler

    return register


def find(name: str) -> Operation:
    if name not in _operations and re.fullmatch(r"[a-z_]+(\.[a-z_]+)+", name):
        package = name.rpartition(".")[0]
        module = f"enso.{package}" if "." in package else f"enso.{package}.operations"
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            if not module.startswith(str(error.name)):
                raise
    if name not in _operations:
        raise EnsoError(
            f"The running Enso has no operation {name!r}.",
            hint="If you have just upgraded, restart it: enso service restart",
        )
    return _operations[name]


async def perform(name: str, args: dict[str, Any], env: Env) -> Any:
    """Check the arguments and run the handler, returning its result as it is."""
    found = find(name)
    return await found.handler(structure(args, found.request, "The request"), env)


async def answer(request: dict[str, Any], env: Env) -> str:
    """Carry out a request from the control socket's protocol and return the answering line."""
    try:
        if request["protocol"] != PROTOCOL:
            raise EnsoError(
                "This command and the running service are different versions of Enso.",
                hint="Restart the service: enso service restart",
            )
        env = evolve(env, caller=Caller(request["caller"]))
        result = await perform(request["operation"], request["args"], env)
        try:
            zone = env.config.zone
        except EnsoError:
            zone = UTC
        return to_json({"result": result}, zone)
    except EnsoError as error:
        message, hint = error.message, error.hint
    except OSError as error:
        message, hint = f"{error.strerror or error}: {error.filename or env.home.root}", ""
    except Exception as error:
        log.exception("%s failed", request.get("operation"))
        message, hint = f"Enso hit a bug ({error!r}).", "The details are in: enso logs"
    return to_json({"error": redact(message), "hint": redact(hint)})
