"""Reading JSON one record at a time, so that a file of any size takes little memory.

The standard library does the parsing. The streaming parsers built on yajl refuse half an emoji,
which an export holds wherever JavaScript cut a text short.
"""

import codecs
import json
import re
from collections.abc import Iterator
from typing import IO

from enso.core.errors import EnsoError
from enso.core.loose_json import Record, as_record
from enso.core.text import one_line
from enso.memory.history.files import File, damaged

CHUNK = 1024 * 1024
MAX_RECORD = 128 * 1024 * 1024
UNREADABLE = "not whole JSON"
_DECODER = json.JSONDecoder(strict=False)
_VISIBLE = re.compile(r"\S")
# An error this near the end of what has been read may only mean that a token is cut in two.
_LONGEST_TOKEN = 16


def in_array(file: File) -> Iterator[Record]:
    """Yield the objects of a JSON array, or objects that simply follow one another.

    A file that starts as neither yields nothing.
    """
    with file.open() as stream:
        window = _Window(stream, file)
        if window.peek() == "{":
            while window.peek():
                yield as_record(window.take_value())
        elif window.take("["):
            while not window.take("]"):
                yield as_record(window.take_value())
                window.take(",")
            if window.peek():
                raise damaged(file.name, "more follows the end of its list")


def in_lines(stream: IO[bytes], file: File) -> Iterator[Record]:
    """Yield the objects of JSON Lines. A bad line, such as one still being written, is counted."""
    while line := stream.readline(MAX_RECORD):
        if len(line) == MAX_RECORD:
            file.faults[f"over {MAX_RECORD:,} bytes"] += 1
            while line and not line.endswith(b"\n"):
                line = stream.readline(CHUNK)
        elif line.removeprefix(codecs.BOM_UTF8).strip():
            yield _parse(line, file)


def _parse(data: bytes, file: File) -> Record:
    """Parse one object. A bad one is counted, and reads as empty."""
    try:
        return as_record(_DECODER.decode(data.decode("utf-8-sig", errors="replace")))
    except (ValueError, RecursionError):
        file.faults[UNREADABLE] += 1
        return {}


class _Window:
    """The part of a file that has been read and not yet parsed."""

    def __init__(self, stream: IO[bytes], file: File) -> None:
        self._stream = stream
        self._file = file
        start = stream.read(4)
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(start))("replace")
        self._text = self._decoder.decode(start)
        self._at = 0

    def peek(self) -> str:
        """Move to the next character that is not a space and return it, or "" at the end."""
        while not (found := _VISIBLE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def take(self, mark: str) -> bool:
        """Move past this character if it comes next."""
        if self.peek() != mark:
            return False
        self._at += 1
        return True

    def take_value(self) -> object:
        self.peek()
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_at_end = error.pos >= len(self._text) - _LONGEST_TOKEN
                if not is_at_end and not error.msg.startswith("Unterminated string"):
                    raise damaged(self._file.name, f"it is not JSON: {error.msg}") from None
                if not self._read_more():
                    raise damaged(self._file.name, "its JSON stops too early") from None
            except (ValueError, RecursionError):
                raise damaged(self._file.name, "its JSON is too deep or too large") from None
            else:
                return value

    def _read_more(self) -> bool:
        """Double the window, so that a long value is parsed only a few times over."""
        held = len(self._text) - self._at
        if held >= MAX_RECORD:
            raise EnsoError(
                f"{one_line(self._file.name)} has a conversation over the limit of "
                f"{MAX_RECORD:,} characters."
            )
        data = self._stream.read(max(CHUNK, min(held, MAX_RECORD - held)))
        self._file.done = self._stream.tell()
        self._text = self._text[self._at :] + self._decoder.decode(data)
        self._at = 0
        return bool(data)
