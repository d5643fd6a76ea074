"""Telling which of Telegram's messages are pieces of one, and making an `Incoming` of them.

An album, a paste that the app cut up, and a comment with the messages forwarded after it each
arrive as several messages.
"""

from datetime import datetime

from attrs import evolve

from enso.core.text import well_formed
from enso.markdown.splitting import utf16
from enso.transports.base import Incoming, platform_time
from enso.transports.content import COMMAND, FORWARDED_ONE, FORWARDED_SEVERAL, Content, combined
from enso.transports.telegram.addressing import origin_of
from enso.transports.telegram.api import Json
from enso.transports.telegram.reader import is_forward, is_notice, read

FULL = 4096
LOOKS_CUT = 3500  # Apps cut a long paste at a line or a word somewhat short of the limit.
TOGETHER_SECONDS = 2
_REPLY_FIELDS = ("reply_to_message", "external_reply", "reply_to_story", "quote")


def may_continue(message: Json) -> bool:
    """Whether more pieces are likely enough that it is worth waiting for them."""
    return "media_group_id" in message or is_forward(message) or _looks_cut(message)


def continues(pieces: list[Json], later: Json) -> bool:
    """Whether a message is one more piece of those before it."""
    last = pieces[-1]
    if "media_group_id" in last and last["media_group_id"] == later.get("media_group_id"):
        return True
    if not _sent_together(last, later):
        return False
    if is_forward(later):
        return _may_be_comment(pieces[0]) or is_forward(pieces[0])
    if is_forward(last):
        return _may_be_comment(later) and all(map(is_forward, pieces))
    text = _raw_text(later)
    return _looks_cut(last) and bool(text) and not COMMAND.fullmatch(text)


def incoming(pieces: list[Json], bot: str, message_id: str) -> Incoming | None:
    """One message from its pieces, or None if it is only a service notice."""
    whole = _whole(pieces).as_request()
    if whole.is_empty:
        return None
    forwards = sum(map(is_forward, pieces))
    text = whole.text
    if not text and forwards == 1:
        text = FORWARDED_ONE
    elif not text and forwards:
        text = FORWARDED_SEVERAL
    ids = [str(piece["message_id"]) for piece in pieces]
    return Incoming(
        origin_of(pieces[0]["from"], pieces[0]),
        bot,
        message_id,
        text,
        context=whole.context,
        attachments=whole.attachments,
        more_ids=[id for id in ids if id != message_id],
        sent_at=_sent_at(pieces[0]),
        language=well_formed(str(pieces[0]["from"].get("language_code") or "")),
    )


def _sent_at(message: Json) -> datetime | None:
    match message:
        case {"date": int(seconds)}:
            return platform_time(seconds * 1000)
    return None


def _whole(pieces: list[Json]) -> Content:
    contents = []
    text = ""
    separator = ""
    answers = []
    for piece in pieces:
        # Each item of an album repeats the message that the album answers.
        answer = {field: piece[field] for field in _REPLY_FIELDS if field in piece}
        if answer in answers:
            piece = {field: value for field, value in piece.items() if field not in answer}
        answers.append(answer)
        said = read(piece)
        contents.append(said)
        if said.text:
            text += separator + said.text
            separator = _lost_at_cut(piece)
    return evolve(combined(contents), text=text)


def _lost_at_cut(piece: Json) -> str:
    """A full piece was cut in mid-word, and a shorter one at a line end that it lost."""
    text = _raw_text(piece)
    if FULL in (len(text), utf16(text)):
        return ""
    return "\n"


def _may_be_comment(message: Json) -> bool:
    """A command is carried out alone, and would leave unread whatever was joined to it."""
    return not is_notice(message) and not COMMAND.match(_raw_text(message))


def _looks_cut(message: Json) -> bool:
    return utf16(_raw_text(message)) >= LOOKS_CUT


def _sent_together(earlier: Json, later: Json) -> bool:
    match earlier.get("date"), later.get("date"):
        case int(first), int(second):
            return second - first <= TOGETHER_SECONDS
    return False


def _raw_text(message: Json) -> str:
    match message:
        case {"text": str(text)}:
            return well_formed(text)
    return ""
