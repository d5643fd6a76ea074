"""The command `reminders`."""

import apsw

from enso.beats import store as beats
from enso.beats.details import overview
from enso.beats.model import Beat
from enso.chat.commands.base import Command
from enso.chat.model import ChatTurn
from enso.config.model import Config
from enso.core.text import one_line
from enso.core.wording import as_text, when
from enso.outbox.model import Action, Offer

MAX_LISTED = 30
MAX_BUTTONS = 8


@Command("reminders", "list your reminders and follow-ups", for_guests=True)
def reminders(db: apsw.Connection, turn: ChatTurn, config: Config) -> str | Offer:
    found = [each for each in beats.list_beats(db, closed=False) if _is_shown(each, turn, config)]
    if not found:
        return "There are no reminders. Ask for one, such as “Remind me at 6 to call Sam”."
    found.sort(key=lambda beat: (beat.due_at is None, beat.due_at or beat.created_at))
    lines = [
        f"{number}. {_line(beat, config)}" for number, beat in enumerate(found[:MAX_LISTED], 1)
    ]
    if len(found) > MAX_LISTED:
        lines.append(f"\nThere are {len(found) - MAX_LISTED:,} more.")
    actions = [
        Action(f"Cancel {number}", "beats.cancel", {"ref": beat.ref})
        for number, beat in enumerate(found[:MAX_BUTTONS], 1)
    ]
    subject = f"reminders:{turn.conversation}"
    return Offer("\n".join(lines), actions, subject, turn.message.origin.user_id)


def _is_shown(beat: Beat, turn: ChatTurn, config: Config) -> bool:
    """The owner sees all their own in private. A group or a guest sees only what comes there."""
    origin = turn.message.origin
    if origin.is_direct and not config.is_for_guests(turn.workspace):
        return not config.is_for_guests(beat.workspace)
    return beat.workspace == turn.workspace and origin.is_in_chat_of(beat.notify)


def _line(beat: Beat, config: Config) -> str:
    schedule = overview(beat, config.zone).schedule_words
    timing = [schedule] if schedule else []
    if beat.on_mail:
        timing.append("waits for mail")
    if beat.due_at:
        timing.append(f"{'next ' if timing else ''}{when(beat.due_at, config.zone)}")
    if beat.state == "paused":
        timing.append("paused")
    title = as_text(one_line(beat.title, 120))
    return f"{'' if beat.reminder else 'Follow-up: '}{title} · {', '.join(timing)}"
