"""The stand-in for a home with no provider: a few rules, behind Claude Code's protocol."""

import sys

from enso.providers.base import Command, Launch
from enso.providers.claude import Claude


class Offline(Claude):
    name = "offline"
    title = "The offline agent"

    def command(self, launch: Launch) -> Command:
        session = [launch.resume or launch.assign or ""] if launch.structured else []
        argv = [sys.executable, "-I", "-m", "enso.providers.offline_agent", *session]
        return Command(argv, launch.prompt)
