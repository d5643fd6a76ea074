"""The chat commands that list things with buttons, and the one that presses a button by name."""

import re

import apsw

from enso.chat.commands.base import Command, Result, prefix_of, words_of
from enso.chat.model import ChatTurn
from enso.config.model import Config
from enso.engine import Env
from enso.outbox import store as outbox
from enso.outbox.buttons import press_by_label
from enso.outbox.model import Offer


@Command("today", "show what needs you, what ran and what comes next")
async def today(env: Env, turn: ChatTurn) -> Result:
    from enso.today import listings
    from enso.today.operations import read_today

    day = await read_today(env, is_private=turn.message.origin.is_direct)
    return _in_messages(turn, await env.db.read(listings.today, env.config, day))


@Command("jobs", "list the jobs, with buttons to run or pause them", takes_words=True)
async def jobs(env: Env, turn: ChatTurn) -> Result:
    from enso.today import listings

    wanted = (words_of(turn), prefix_of(turn))
    return _in_messages(turn, await env.db.read(listings.jobs, env.home, env.config, *wanted))


@Command("tasks", "list the open tasks, with buttons to approve them", takes_words=True)
async def tasks(env: Env, turn: ChatTurn) -> Result:
    from enso.today import listings

    wanted = (words_of(turn), prefix_of(turn))
    return _in_messages(turn, await env.db.read(listings.tasks, env.config, *wanted))


def _in_messages(turn: ChatTurn, messages: list[str | Offer]) -> Result:
    *earlier, last = messages

    def queue_earlier(db: apsw.Connection) -> None:
        for message in earlier:
            outbox.add_reply(db, turn.message.origin.place, message, turn.id)

    return Result(last, queue_earlier)


@Command(
    "press",
    "press a button in the terminal, as in `press 12 Done`",
    takes_words=True,
    listed_as=None,
)
def press(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    found = re.fullmatch(r"([0-9]{1,18})\s+(.+)", words_of(turn))
    if not found:
        return f"Give the message's number and the button, as in `{prefix_of(turn)}press 12 Done`."
    return press_by_label(db, turn.message.origin, int(found[1]), found[2], config)
