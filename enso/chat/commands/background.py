"""The command `bg`, which starts, lists and stops background work."""

import re

import apsw
from attrs import evolve

from enso.chat import background
from enso.chat.commands.base import Command, prefix_of, words_of
from enso.chat.model import ChatTurn
from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.core.place import beside
from enso.core.text import one_line
from enso.core.wording import as_text
from enso.outbox.model import Action, Offer

_STOP = re.compile(r"(?:stop|cancel)(?:\s+(?:all|#?([0-9]{1,18})))?\.?", re.IGNORECASE)


@Command("bg", "do what follows in the background, or `stop` it", takes_words=True, for_guests=True)
def bg(db: apsw.Connection, turn: ChatTurn, config: Config) -> str | Offer:
    words = words_of(turn)
    if words.lower() in ("", "list", "status"):
        command = f"{prefix_of(turn)}bg"
        how = f"`{command} REQUEST` starts some, and `{command} stop NUMBER` ends it."
        return "\n".join([*(lines(db, turn) or ["No background work is under way."]), how])
    stop = _STOP.fullmatch(words)
    if stop:
        number = int(stop[1]) if stop[1] else None
        return background.say_stopped(background.stop(db, turn.conversation, number))
    try:
        number = background.start(db, turn, evolve(turn.message, text=words))
    except EnsoError as error:
        return "\n".join([str(error), *lines(db, turn)])
    button = Action("Stop", "chat.background.stop", {"number": number})
    text = f"Started background work {number}. I will report here."
    return Offer(text, [button], beside(turn.conversation, number), turn.message.origin.user_id)


def lines(db: apsw.Connection, turn: ChatTurn) -> list[str]:
    """One for each piece of work beside this turn's conversation."""
    return [
        f"Background work {each.number}, {each.state}: {as_text(one_line(each.request, 80))}"
        for each in background.under_way(db, turn.conversation)
    ]
