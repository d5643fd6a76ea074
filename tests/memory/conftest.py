import pytest

from tests.memory.support import Memory


@pytest.fixture
async def memory(enso):
    """A home with the workspaces default, work and club, and only its database running."""
    async with enso.offline(inline=True):
        yield Memory(enso)


@pytest.fixture
async def chatting(enso):
    """The same home, with a service that answers in the terminal."""
    async with enso.running("chat"):
        yield Memory(enso)
