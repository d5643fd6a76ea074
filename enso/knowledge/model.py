"""A file in a knowledge root. Its contents are read when first asked for, and then kept."""

import os
import re
import unicodedata
from datetime import datetime
from functools import cached_property
from typing import Any

from attrs import frozen

from enso.core import frontmatter
from enso.core.errors import EnsoError, check_size
from enso.core.files import decode
from enso.core.times import from_ms
from enso.knowledge.links import Link, find_anchors, find_links, key
from enso.knowledge.roots import Root

MAX_NOTE = 4 * 1024 * 1024
NOTE_SUFFIXES = (".md", ".markdown")
_TITLE = re.compile(r"\s*# +(\S.{0,199})")
_ACCENTS = re.compile("[\u0300-\u036f]")


def is_note(path: str) -> bool:
    return path.lower().endswith(NOTE_SUFFIXES)


def without_suffix(path: str) -> str:
    """A note's path as links write it. An attachment keeps its suffix."""
    if is_note(path):
        return path.rpartition(".")[0]
    return path


def fold(text: str) -> str:
    """Text as search compares it: without case or accents."""
    if text.isascii():
        return text.lower()
    return key(_ACCENTS.sub("", unicodedata.normalize("NFKD", text)))


@frozen(eq=False, slots=False)
class File:
    """A note or an attachment. `stamp` changes whenever the file does."""

    root: Root
    path: str
    size: int = 0
    stamp: tuple[int, int] = (0, 0)

    @property
    def ref(self) -> str:
        return f"{self.root.name}:{self.path}"

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def modified(self) -> datetime:
        return from_ms(self.stamp[0] // 1_000_000)

    @cached_property
    def is_note(self) -> bool:
        return is_note(self.path)

    @cached_property
    def name(self) -> str:
        return without_suffix(self.path.rpartition("/")[2])

    @cached_property
    def key(self) -> str:
        return key(without_suffix(self.path))

    def read(self) -> bytes:
        """The note as it is on disk now."""
        try:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with open(os.open(f"{self.root.path}/{self.path}", flags), "rb") as file:
                check_size(self.ref, os.fstat(file.fileno()).st_size, MAX_NOTE)
                return file.read()
        except OSError as error:
            raise EnsoError(f"Cannot read {self.ref}: {error.strerror}.") from None

    @cached_property
    def _content(self) -> str | EnsoError:
        try:
            if self.is_note:
                return decode(self.read(), self.ref)
            return ""
        except EnsoError as error:
            return error

    @property
    def text(self) -> str:
        """Empty for an attachment, and for a note with a `problem`."""
        if isinstance(self._content, str):
            return self._content
        return ""

    @property
    def problem(self) -> str | None:
        if isinstance(self._content, str):
            return None
        return str(self._content)

    @property
    def body(self) -> str:
        return frontmatter.split(self.text)[1]

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The frontmatter, if there is any that can be read. Enso requires nothing of it."""
        try:
            return frontmatter.parse(self.text, self.ref).fields
        except EnsoError:
            return {}

    @cached_property
    def title(self) -> str:
        """The heading that opens the note, else its file's name."""
        heading = _TITLE.match(self.body)
        if heading:
            return heading[1].strip()
        return self.name

    @cached_property
    def links(self) -> list[Link]:
        return find_links(self.text)

    @cached_property
    def mentions(self) -> frozenset[str]:
        """The last name in each of its links, by which most notes are quickly ruled out as
        backlinks.
        """
        names = (re.split("[/:]", without_suffix(link.target))[-1] for link in self.links)
        return frozenset(key(name.strip()) for name in names)

    @cached_property
    def anchors(self) -> set[str]:
        return find_anchors(self.body)

    @cached_property
    def folded(self) -> tuple[str, str]:
        """What search reads: the path with the title, and the text."""
        return fold(f"{without_suffix(self.path)}\n{self.title}"), fold(self.text)
