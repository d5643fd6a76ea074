"""The command `undo`, which shows what a turn did and offers to put it back."""

import re

import apsw

from enso.chat.commands.base import Command, prefix_of, words_of
from enso.chat.model import ChatTurn
from enso.config.model import Config
from enso.history import reports, store
from enso.outbox.model import Offer
from enso.runs.orders import undo_button


@Command(
    "undo", "show what the last turn changed, to put it back", takes_words=True, for_guests=True
)
def undo(db: apsw.Connection, turn: ChatTurn, config: Config) -> str | Offer:
    words = words_of(turn)
    deed = store.last_in(db, turn.conversation, turn.workspace)
    if re.fullmatch(r"[0-9]{1,18}", words):
        deed = store.find(db, int(words))
        # It may quote a request, which a guest or a group has no business seeing.
        is_private = turn.message.origin.is_direct and not config.is_for_guests(turn.workspace)
        is_from_here = store.line_of(db, deed)[-1].conversation == turn.conversation
        if not is_private and not is_from_here:
            return f"Number {deed.id} is not from this conversation."
    elif words:
        return f"Send `{prefix_of(turn)}undo` alone, or with the number of what to put back."
    if deed is None:
        return "No turn here has changed anything that is left to undo."
    shown = reports.in_markdown(reports.view(db, deed), config.zone)
    if deed.is_undone:
        return f"{shown}\n\nThat has been undone already."
    return Offer(shown, [undo_button(deed.id)])
