import itertools

import pytest

from tests.tasks.shop import CHAT


@pytest.fixture
def agent(enso):
    """Calls an operation as a chat's agent does, each time in a turn of its own."""
    turns = itertools.count(1000)

    async def call(operation, /, **args):
        caller = CHAT | {"ENSO_TURN_ID": str(next(turns)), "ENSO_WORKSPACE": "default"}
        return await enso.call(operation, caller=caller, **args)

    return call


@pytest.fixture
def undo(enso):
    """Undoes the newest deed, or the one that many before it."""

    async def call(back=0):
        return await enso.call("undo.put_back", id=(await enso.call("undo.list"))[back]["id"])

    return call
