"""The transports of one service, each built when config.json first names it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

import trio
from attrs import evolve

from enso.config.model import Config, PlatformSettings
from enso.core.place import TERMINAL
from enso.core.redact import keep_secret
from enso.engine import Env
from enso.home.paths import Home
from enso.transports.base import Health, Inbox, NobodyThere, Transport
from enso.transports.catalog import PLATFORMS
from enso.transports.terminal import Terminal

if TYPE_CHECKING:
    from enso.transports.remote import Remote


class Transports:
    def __init__(self, env: Env) -> None:
        self._env = env
        self.terminal = Terminal()
        self._heard: set[str] = set()
        self._built: dict[str, Transport] = {TERMINAL: self.terminal}

    def get(self, name: str) -> Transport:
        if name not in self._built:
            self.settings(name)
            build = PLATFORMS[name].build
            self._built[name] = build(partial(self.settings, name), self._env.home, self._env)
        return self._built[name]

    def settings(self, name: str) -> PlatformSettings:
        """A platform's settings, with its guests among the people whom its transport hears."""
        config = self._env.config
        settings = config.transports.enabled().get(name)
        if settings is None:
            raise NobodyThere(f"{name.title()} is not configured.", hint="Run: enso setup")
        prefix = f"{name}:"
        guests = [each.removeprefix(prefix) for each in config.guests if each.startswith(prefix)]
        if settings.is_open:
            return settings
        return evolve(settings, allowed_users=[*config.allowed_on(name), *guests])

    async def receive(self, name: str, inbox: Inbox) -> None:
        """Run a remote transport's receiver while it is configured, and anew for a new token."""
        self._heard.add(name)
        while True:
            await self._env.source.wait_until(lambda config: _account(config, name))
            await self._receive_as_one_account(name, inbox)

    async def _receive_as_one_account(self, name: str, inbox: Inbox) -> None:
        account = _account(self._env.config, name)
        async with trio.open_nursery() as nursery:
            if account:
                nursery.start_soon(self.get(name).receive, inbox)
                await self._env.source.wait_until(lambda config: _account(config, name) != account)
            nursery.cancel_scope.cancel()

    def is_heard(self, name: str) -> bool:
        """Whether what people say on this platform reaches this process."""
        return name in self._heard and name in self._env.config.transports.enabled()

    def health(self) -> dict[str, Health]:
        names = [TERMINAL, *self._env.config.transports.enabled()]
        return {name: self.get(name).health for name in names}

    async def aclose(self) -> None:
        for transport in self._built.values():
            await transport.aclose()


def _account(config: Config, name: str) -> tuple[str, ...]:
    settings = config.transports.enabled().get(name)
    if settings is None:
        return ()
    return settings.api_url, *settings.tokens.values()


@asynccontextmanager
async def unpaired(name: str, settings: PlatformSettings, home: Home) -> AsyncIterator["Remote"]:
    """A transport for settings not yet in config.json. It hears everyone and stores nothing."""
    for token in settings.tokens.values():
        keep_secret(token)
    transport = PLATFORMS[name].build(lambda: settings, home, None)
    try:
        yield transport
    finally:
        await transport.aclose()
