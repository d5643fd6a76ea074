"""The messages that are being answered just now, so that a note can cite them.

Memory takes a request when its turn ends. One that a note cites is taken early instead.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import apsw

from enso.engine import Env

# Stores a turn's messages, unless they are stored already, and returns their ids.
StoreRequests = Callable[[apsw.Connection], list[int]]
# By workspace and conversation. A warm agent's ENSO_TURN_ID may be an earlier turn's.
OpenTurns = dict[tuple[str, str], StoreRequests]


@contextmanager
def answering(env: Env, workspace: str, conversation: str, store: StoreRequests) -> Iterator[None]:
    """During the block, a note that this conversation's agent saves can cite its request."""
    turns = env.parts.open_turns
    turns[workspace, conversation] = store
    try:
        yield
    finally:
        del turns[workspace, conversation]


def of_caller(env: Env) -> StoreRequests | None:
    """Return the way to store what the caller is answering, if it is inside a chat turn."""
    conversation = env.caller.conversation
    if conversation is None or env.caller.turn_id is None:
        return None
    return env.parts.open_turns.get((env.caller.workspace, conversation))
