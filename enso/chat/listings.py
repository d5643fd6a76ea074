"""The chat commands that list things with buttons, and the one that presses a button by name."""

import re

import apsw

from enso.chat.deferred import Result, prefix_of, words_of
from enso.chat.model import ChatTurn
from enso.config.model import Config
from enso.engine import Env
from enso.outbox import store as outbox
from enso.outbox.buttons import press_by_label


async def listing(env: Env, turn: ChatTurn) -> Result:
    """Answer `today`, `jobs` or `tasks`, which `enso.today.listings` writes."""
    *earlier, last = await env.hooks.listing(env, turn.command, words_of(turn), prefix_of(turn))

    def queue_earlier(db: apsw.Connection) -> None:
        for message in earlier:
            outbox.add_reply(db, turn.message.origin.place, message, turn.id)

    return Result(last, queue_earlier)


def press(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    found = re.fullmatch(r"([0-9]{1,18})\s+(.+)", words_of(turn))
    if not found:
        return f"Give the message's number and the button, as in `{prefix_of(turn)}press 12 Done`."
    return press_by_label(db, turn.message.origin, int(found[1]), found[2], config)
