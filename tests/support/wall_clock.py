"""A wall clock that stands still until its test sets it, and a service that runs on it."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime

from enso.core.times import Clock
from enso.service.run import service
from enso.wiring import open_env


class WallClock(Clock):
    look_every = 0.02

    def __init__(self, text):
        self.set(text)

    def set(self, text):
        self.instant = datetime.fromisoformat(text).astimezone(UTC)

    def now(self):
        return self.instant

    @asynccontextmanager
    async def running(self, enso):
        enso.env = open_env(enso.home, "serve", clock=self)
        async with service(enso.env):
            yield enso.env
