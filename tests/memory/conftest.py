import pytest

from tests.memory.support import Memory


@pytest.fixture
async def memory(enso):
    """A home with the workspaces default, work and club, and only its database running."""
    async with enso.offline(inline=True):
        yield Memory(enso)
