from contextlib import asynccontextmanager

import pytest

from tests.support.discord_api import DiscordApi
from tests.support.harness import eventually


@pytest.fixture
def discord(enso):
    with DiscordApi() as api:
        enso.configure(**api.config())
        yield api
        assert api.gateway.violations == []
        assert api.pings == []


@pytest.fixture
def five_seconds_pass(enso, discord):
    """Call it before a second identify, which would otherwise have to wait that long."""

    def forget():
        discord.gateway.identify_every = 0
        (enso.home.runtime / "discord-identified").unlink(missing_ok=True)

    return forget


@pytest.fixture
def connected(enso, discord, five_seconds_pass):
    """The whole service, once its gateway is live. It gives the transport."""

    @asynccontextmanager
    async def running():
        five_seconds_pass()
        async with enso.running() as env:
            transport = env.parts.transports.get("discord")
            await eventually(lambda: transport.health.receiving)
            yield transport

    return running
