"""The stand-in for a home with no provider: a few rules, which print stream-json lines."""

import sys
from collections.abc import Iterator
from typing import Any

from enso.config.agents import OFFLINE
from enso.providers.base import Command, Launch, Provider
from enso.providers.model import Event
from enso.providers.protocols.stream_json import read_events


class Offline(Provider):
    name = OFFLINE.provider
    title = "The offline agent"
    sign_in = ""
    needs_sandbox = False  # It has no model, and calls nothing but `enso`.
    assigns_session = True
    session_travels = True

    def command(self, launch: Launch) -> Command:
        argv = [sys.executable, "-I", "-m", "enso.providers.offline_agent"]
        argv.append(launch.resume or launch.assign or "")
        return Command(argv, launch.prompt)

    def events(self, line: dict[str, Any]) -> Iterator[Event]:
        return read_events(line)
