"""Defining operations, finding them by name and carrying them out.

An operation's name says nothing of where it lives, since buttons and other releases keep names.
Its module is found by reading the source for the declaration, and is imported on first use. So the
service carries only what it is asked for.
"""

import importlib
import logging
import re
from collections.abc import Awaitable, Callable, Iterator
from datetime import UTC
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import trio
from attrs import evolve, frozen

from enso.core.client import PROTOCOL
from enso.core.disk import explain
from enso.core.documents import structure, to_json
from enso.core.errors import EnsoError
from enso.core.redact import redact
from enso.engine.callers import Caller, CallingAgent, Change, ConsentRequest, Silence
from enso.engine.env import Env
from enso.history.keeping import doer_of
from enso.history.store import record_lasting
from enso.operations.effects import Effect

Handler = Callable[[Any, Env], Awaitable[object]]
R = TypeVar("R")
H = TypeVar("H", bound=Handler)
_SOURCE = Path(__file__).parents[1]
log = logging.getLogger(__name__)


class Unanswered(EnsoError):
    """The owner was asked for consent, and said neither yes nor no."""


@frozen
class Nothing:
    """The request of an operation that takes no arguments."""


@frozen
class Named:
    name: str


@frozen
class Numbered:
    id: int


@frozen
class Tool:
    """How an operation is offered to agents. Its schema comes from the request class."""

    name: str
    description: str
    read_only: bool = False


@frozen
class Operation:
    name: str
    request: type
    handler: Handler
    effect: Effect
    needs_db: bool
    watches: bool
    for_guests: bool
    tool: Tool | None


_operations: dict[str, Operation] = {}


def operation(
    name: str,
    *,
    effect: Effect,
    needs_db: bool = True,
    watches: bool = False,
    for_guests: bool = False,
    tool: Tool | None = None,
) -> Callable[[H], H]:
    """Register `async def handler(request: SomeAttrsClass, env: Env)`.

    `effect` says what in a request an agent needs consent for; for most it is `ROUTINE`.
    Without `needs_db` it also works, service down, on a missing home or an unusable database.
    One that `watches` only observes: it is cancelled when its caller hangs up and is not counted
    as accepted work. Any other runs to its end.
    One that is `for_guests` must keep to the caller's workspace by itself, or ask the owner.
    """

    def register(handler: H) -> H:
        request = get_type_hints(handler)["request"]
        _operations[name] = Operation(
            name, request, handler, effect, needs_db, watches, for_guests, tool
        )
        return handler

    return register


def find(name: str) -> Operation:
    if name not in _operations and re.fullmatch(r"[a-z_]+(\.[a-z_]+)+", name):
        declaration = rf'@operation\(\s*"{re.escape(name)}"'
        # Most are in the package that their first word names, which saves reading the rest.
        likely = _SOURCE / name.partition(".")[0]
        modules = chain(_modules_with(declaration, likely), _modules_with(declaration, _SOURCE))
        for module in islice(modules, 1):
            importlib.import_module(module)
    if name not in _operations:
        raise EnsoError(
            f"The running Enso has no operation {name!r}.",
            hint="If you have just upgraded, restart it: enso service restart",
        )
    return _operations[name]


@cache
def tools() -> dict[str, Operation]:
    """The operations that are offered to agents, by the names of their tools."""
    for module in _modules_with(r"\btool=Tool\(", _SOURCE):
        importlib.import_module(module)
    offered = {each.tool.name: each for each in _operations.values() if each.tool}
    return dict(sorted(offered.items()))


def _modules_with(pattern: str, folder: Path) -> Iterator[str]:
    for path in folder.rglob("*.py"):
        if re.search(pattern.encode(), path.read_bytes()):
            yield ".".join(path.relative_to(_SOURCE.parent).with_suffix("").parts)


async def perform(name: str, args: dict[str, Any], env: Env) -> Any:
    """Check the arguments, get consent if need be, and return the handler's result as it is."""
    found = find(name)
    if env.guest_workspace and not found.for_guests:
        raise closed_to_guests()
    request: object = structure(args, found.request, "The request")
    changes = await found.effect(request, env) if env.caller.agent else []
    return await with_consent(changes, partial(found.handler, request), env)


async def with_consent(changes: list[Change], act: Callable[[Env], Awaitable[R]], env: Env) -> R:
    """Act, once the owner has consented to these changes if the caller is an agent."""
    agent = env.caller.agent
    if agent is not None and changes:
        await _get_consent(agent, changes, env.caller.command)
        env = evolve(env, caller=evolve(env.caller, has_consent=True))
    result = await act(env)
    lasting = [change.lasting for change in changes if change.lasting]
    if lasting and env.parts.tree is not None:
        await env.db.write(record_lasting, await doer_of(env), *lasting)
    return result


def closed_to_guests() -> EnsoError:
    return EnsoError(
        "That is not open to a workspace for guests.",
        hint="This one has its own memory, notes, reminders, beats and jobs, and nothing else.",
    )


async def _get_consent(agent: CallingAgent, changes: list[Change], command: str) -> None:
    refusal = await agent.ask_consent(ConsentRequest(changes, command))
    if refusal is not None:
        hint = f"The owner can run it themselves: {command}" if command else ""
        kind = Unanswered if isinstance(refusal, Silence) else EnsoError
        raise kind(f"Enso did not do that. {refusal}", hint=hint)


async def _identify(request: dict[str, Any], env: Env, peer: CallingAgent | int | None) -> Caller:
    command = str(request.get("command", ""))
    try:
        is_guarded = env.config.agent.guard
        for_guests = env.config.guest_workspaces
    except EnsoError:  # A config.json that cannot be read must not open the way.
        is_guarded = True
        for_guests = []
    if (is_guarded or for_guests) and peer is not None:
        agent: CallingAgent | None
        if isinstance(peer, int):
            agent = await trio.to_thread.run_sync(env.agents.identify, peer)
        else:
            agent = peer
        if agent is not None:
            identified = Caller(agent.variables, agent, command)
            if is_guarded or identified.workspace in for_guests:
                return identified
    claimed = Caller(request["caller"], command=command)
    if claimed.workspace in for_guests and not claimed.is_operator:  # A script that runs there.
        return evolve(claimed, agent=CallingAgent(claimed.variables))
    return claimed


async def answer(request: dict[str, Any], env: Env, peer: CallingAgent | int | None = None) -> str:
    """Carry out a request by an agent, or by the process with this pid. Returns the answer."""
    try:
        if request["protocol"] != PROTOCOL:
            raise EnsoError(
                "This command and the running service are different versions of Enso.",
                hint="Restart the service: enso service restart",
            )
        env = evolve(env, caller=await _identify(request, env, peer))
        with env.clock.in_use():
            result = await perform(request["operation"], request["args"], env)
        try:
            zone = env.config.zone
        except EnsoError:
            zone = UTC
        return to_json({"result": result}, zone)
    except EnsoError as error:
        message = error.message
        hint = error.hint
    except OSError as error:
        explained = explain(error, env.home.root)
        message = explained.message
        hint = explained.hint
    except Exception as error:
        log.exception("%s failed", request.get("operation"))
        message = f"Enso hit a bug ({error!r})."
        hint = "The details are in: enso logs"
    return to_json({"error": redact(message), "hint": redact(hint)})
