"""Carrying out one operation in the calling process, when no service is running."""

import json
import os
import signal
import threading
from contextlib import AsyncExitStack, suppress
from typing import Any

import trio
from attrs import evolve

from actors import running
from enso.core.client import NoService, OnEvent, result_of, send
from enso.core.documents import to_json
from enso.core.errors import EnsoError
from enso.home.layout import write_launcher
from enso.home.log import start_logging
from enso.home.paths import Home
from enso.home.secrets import export_secrets
from enso.operations import Env, answer, find
from enso.service import gate
from enso.wiring import open_env

# What watches over an update, or gets out of one, must work in the middle of it.
_UNGATED = ("upkeep.updates.", "upkeep.units.", "upkeep.doctor.")


def run_locally(home: Home, request: dict[str, Any], on_event: OnEvent | None) -> Any:
    """Carry out a request as the socket would, with a short-lived writer of this process's own."""
    found = find(request["operation"])
    if found.needs_db:
        home.require()
    if not home.exists or (found.name.startswith(_UNGATED) and not found.needs_db):
        return _carry_out(home, request, on_event)
    while True:
        with gate.admitted(home, watches=found.watches) as admitted:
            if admitted:
                return _carry_out(home, request, on_event)
        if gate.outwait_update(home):
            with suppress(NoService):
                return send(home.socket, request, on_event)


def _carry_out(home: Home, request: dict[str, Any], on_event: OnEvent | None) -> Any:
    needs_db = find(request["operation"]).needs_db

    async def emit(event: object) -> None:
        if on_event is not None:
            on_event(json.loads(to_json(event)))

    async def main() -> str:
        env = evolve(open_env(home, "command"), emit=emit)
        with suppress(EnsoError):
            env.source.current()  # Learns the tokens, so that they are redacted.
        async with AsyncExitStack() as stack:
            stack.push_async_callback(env.parts.aclose)
            if needs_db:
                await stack.enter_async_context(running(env.db.node()))
            return await _until_signalled(request, env)

    if home.exists:
        start_logging(home, "INFO", 0, 0, echo=False)
        export_secrets(home)
    if needs_db:
        write_launcher(home)
    return result_of(json.loads(trio.run(main)))


async def _until_signalled(request: dict[str, Any], env: Env) -> str:
    """Run an operation. A signal cancels it, so that it ends its processes and closes its rows."""
    if threading.current_thread() is not threading.main_thread():
        return await answer(request, env, os.getpid())
    line = to_json({"error": "Interrupted.", "hint": ""})
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        async with trio.open_nursery() as nursery:

            async def cancel_on_signal() -> None:
                await anext(signals)
                nursery.cancel_scope.cancel()

            nursery.start_soon(cancel_on_signal)
            line = await answer(request, env, os.getpid())
            nursery.cancel_scope.cancel()
    return line
