"""What becomes of a message that its writer has edited."""

import apsw
from attrs import evolve

from enso.chat import inbox, store
from enso.chat.commands import catalog, planning
from enso.chat.model import ChatTurn
from enso.servers.addresses import returned_address
from enso.store import fetch_one
from enso.store.rows import without_defaults
from enso.transports.base import Incoming

LOOK_BACK = 100  # Turns, for one of which the message was a piece.
TOO_LATE = "That edit came too late, so I have not acted on it. Send it as a new message."
NOT_APPLIED = (
    "I cannot apply that edit, so the message waits as it was. Send the change as a new one."
)


def apply(db: apsw.Connection, edited: Incoming, workspace: str, prefixes: str) -> None:
    """Change a message that is still queued. Of any other, say once that it is too late."""
    turn = store.find_turn(db, edited.identity) or _turn_with_piece(db, edited)
    if turn is None:
        if edited.addressed:
            _answer(db, edited, workspace, TOO_LATE)
        return
    stored = turn.message
    changed = _with_edit(stored, edited, prefixes)
    if changed == stored:  # Platforms also report a new preview or reaction as an edit.
        return
    if turn.state != "queued":
        _answer(db, stored, workspace, TOO_LATE)
    elif stored.more_ids or not _is_same_kind(turn, changed, prefixes):
        _answer(db, stored, workspace, NOT_APPLIED)
    else:
        sql = "UPDATE _enso_turns SET message = ? WHERE id = ?"
        db.execute(sql, (without_defaults(changed), turn.id))


def _turn_with_piece(db: apsw.Connection, piece: Incoming) -> ChatTurn | None:
    sql = """
        SELECT * FROM (SELECT * FROM _enso_turns WHERE conversation = ? ORDER BY id DESC LIMIT ?)
        WHERE ? IN (SELECT value FROM json_each(message, '$.more_ids'))
    """
    return fetch_one(db, ChatTurn, sql, (piece.origin.conversation, LOOK_BACK, piece.message_id))


def _with_edit(stored: Incoming, edited: Incoming, prefixes: str) -> Incoming:
    """The stored message with the new words and files, in the form in which the inbox keeps it."""
    text = edited.text
    command, words = catalog.parse(text, prefixes)
    if command and command.name == "steer" and words:
        text = words
    was_planned = planning.words_to_plan(stored.text, prefixes) is not None
    if was_planned and planning.words_to_plan(text, prefixes) is None:
        text = f"{prefixes[0]}plan {text}"
    if _own_files(edited) == _own_files(stored):
        return evolve(stored, text=text)
    own = [each for each in edited.attachments if not each.source]
    quoted = [each for each in stored.attachments if each.source]
    return evolve(stored, text=text, attachments=[*own, *quoted])


def _own_files(message: Incoming) -> list[tuple[str, int | None]]:
    """Their names and sizes, since a file's reference can change while the file does not."""
    return [(each.name, each.size) for each in message.attachments if not each.source]


def _is_same_kind(turn: ChatTurn, changed: Incoming, prefixes: str) -> bool:
    """Whether it is still for the agent, or still the same command. A sign-in is never stored."""
    command, _ = catalog.command_in(changed, prefixes)
    name = command.name if command else ""
    return name == turn.command and returned_address(changed.text) is None


def _answer(db: apsw.Connection, message: Incoming, workspace: str, reply: str) -> None:
    bare = Incoming(message.origin, message.bot, f"{message.message_id}:edit", "")
    inbox.admit_answer(db, bare, workspace, reply)
