"""Sending the pictures that a reply shows with `![caption](path)`.

Nobody is asked first, so only a real picture in the run's own folders is sent. Anything else
stays in the reply as it was written.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import apsw
import trio
from attrs import Factory, frozen

from enso.core.folders import is_ordinary_file_in, resolved
from enso.core.place import Place
from enso.home.paths import Home
from enso.outbox import files
from enso.outbox import store as outbox
from enso.outbox.model import Offer

MAX_PICTURES = 10
MAX_SEARCHED = 100_000  # Characters. A longer reply arrives as a file.
_PICTURE_START = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
log = logging.getLogger(__name__)


@frozen
class Picture:
    copy: Path  # The outbox's own, since the next turn may change the original.
    caption: str


@frozen
class Reply:
    text: str | Offer
    pictures: list[Picture] = Factory(list)


@frozen
class _Mention:
    target: str
    caption: str
    own_line: int | None  # The number of its line, if there is nothing else on that line.


async def illustrated(
    text: str, folders: Sequence[Path], max_bytes: int | None, home: Home
) -> Reply:
    """The reply with its pictures. `max_bytes` is None where a file can only be pointed at."""
    if "![" not in text or not max_bytes or len(text) > MAX_SEARCHED:
        return Reply(text)
    return await trio.to_thread.run_sync(_illustrated, text, folders, max_bytes, home)


def send(db: apsw.Connection, place: Place, reply: Reply, turn_id: int) -> None:
    """Queue the words, and then each picture."""
    if reply.text or not reply.pictures:
        outbox.add_reply(db, place, reply.text, turn_id)
    for picture in reply.pictures:
        id = outbox.add_reply(db, place, picture.caption, turn_id)
        outbox.set_file(db, id, picture.copy)


def discard(home: Home, reply: Reply) -> None:
    """Remove the copies of a reply that is not going to be sent."""
    for picture in reply.pictures:
        files.release(home, picture.copy)


def _illustrated(text: str, folders: Sequence[Path], max_bytes: int, home: Home) -> Reply:
    lines = re.split(r"\r\n|\r|\n", text)  # As the parser counts them.
    pictures: dict[Path, Picture] = {}
    replaced = set()
    for mention in _mentions(lines):
        try:
            path = _locate(mention.target, folders, max_bytes)
            if path and path not in pictures and len(pictures) < MAX_PICTURES:
                pictures[path] = Picture(files.keep(home, path), mention.caption)
        except OSError as error:
            log.warning("A picture in a reply is not sent: %s", error)
            continue
        if path in pictures:
            replaced.add(mention.own_line)
    if not pictures:
        return Reply(text)
    kept = [line for number, line in enumerate(lines) if number not in replaced]
    return Reply("\n".join(kept).lstrip("\n").rstrip(), list(pictures.values()))


def _mentions(lines: list[str]) -> Iterator[_Mention]:
    """The images as Markdown sees them, so none that is only quoted in code."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt()
    for block in parser.parse("\n".join(lines)):
        if block.type != "inline" or block.map is None:
            continue
        for number in range(*block.map):
            if "![" not in lines[number]:
                continue
            (line,) = parser.parseInline(lines[number].strip())
            tokens = line.children or []
            own_line = number if len(tokens) == 1 else None
            for token in tokens:
                if token.type == "image":
                    yield _Mention(unquote(str(token.attrs["src"])), token.content, own_line)


def _locate(target: str, folders: Sequence[Path], max_bytes: int) -> Path | None:
    """The picture at this path. A relative one is looked for in each folder in turn."""
    for folder in folders:
        path = resolved(folder / target)
        if is_ordinary_file_in(path, folders) and path.is_file():
            with path.open("rb") as file:
                is_picture = _PICTURE_START.match(file.read(12))
            if is_picture and path.stat().st_size <= max_bytes:
                return path
    return None
