"""The recent exchanges of a chat, for a session that has not seen them."""

import apsw

from enso.chat.model import ChatTurn, Exchange
from enso.core.text import opening
from enso.outbox import store as outbox

MAX_EXCHANGES = 10
MAX_CARRIED = 6000  # Characters. A new session sends them again with each of its requests.
MAX_CARRIED_TEXT = 2500


def missed(db: apsw.Connection, turn: ChatTurn, provider: str) -> list[Exchange]:
    """Those that other providers have answered since this one last did, back to a `clear`."""
    sql = """
        SELECT keep_session AND workspace = ? AND provider <> ?, id, message ->> 'text'
        FROM _enso_turns WHERE conversation = ? AND repository = ? AND state = 'done'
        ORDER BY id DESC LIMIT ?
    """
    rows = db.execute(sql, (turn.workspace, provider, turn.chat, turn.repository, MAX_EXCHANGES))
    exchanges = []
    for is_unseen, id, said in list(rows):
        if not is_unseen:
            break
        if said:
            exchanges.append(Exchange(said, outbox.last_reply(db, id), id))
    return exchanges[::-1]


def latest(db: apsw.Connection, turn: ChatTurn) -> list[Exchange]:
    """As many of the last ones as a new session should begin with."""
    carried = []
    room = MAX_CARRIED
    for whole in reversed(missed(db, turn, provider="")):
        said = opening(whole.said, MAX_CARRIED_TEXT)
        reply = opening(whole.reply, MAX_CARRIED_TEXT)
        room -= len(said) + len(reply)
        if room < 0:
            break
        carried.append(Exchange(said, reply, whole.turn_id))
    return carried[::-1]
