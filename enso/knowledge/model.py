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
from enso.knowledge.anchors import Heading, find_anchors, find_headings
from enso.knowledge.canvas import find_canvas_links, is_canvas
from enso.knowledge.links import Link, find_links, key
from enso.knowledge.roots import Root

MAX_NOTE = 4 * 1024 * 1024
NOTE_SUFFIXES = (".md", ".markdown")
_TITLE = re.compile(r"\s*# +(\S.{0,199})")
_ALIASES = re.compile(r"(?i)alias")
_ACCENTS = re.compile("[\u0300-\u036f]")


def is_note(path: str) -> bool:
    return path.lower().endswith(NOTE_SUFFIXES)


def without_suffix(path: str) -> str:
    """A note's path as links write it. An attachment keeps its suffix."""
    if is_note(path):
        return path.rpartition(".")[0]
    return path


def decode_note(data: bytes, what: str) -> str:
    """Return a note's text with Unix line ends, whichever of the three kinds it was saved with."""
    return decode(data, what).replace("\r", "\n")


def shown_path(path: str) -> str:
    """Spell out the bytes of a file's name that are not UTF-8, which no output could carry."""
    return os.fsencode(path).decode(errors="backslashreplace")


def last_name(target: str) -> str:
    """Return the last name in a link's target, without its folders, root or suffix."""
    return key(re.split("[/:]", without_suffix(target))[-1].strip())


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
    moved_from: "File | None" = None  # While a move is planned, the contents are still there.

    @property
    def ref(self) -> str:
        return f"{self.root.name}:{shown_path(self.path)}"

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
    def can_link(self) -> bool:
        return self.is_note or is_canvas(self.path)

    @cached_property
    def name(self) -> str:
        return shown_path(without_suffix(self.path.rpartition("/")[2]))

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
            if self.can_link:
                return decode_note(self.read(), self.ref)
            return ""
        except EnsoError as error:
            return error

    @property
    def text(self) -> str:
        """Empty for an attachment other than a canvas, and for a note with a `problem`."""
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

    @property
    def below_title(self) -> str:
        """The body without the heading that gives the note its title."""
        return self.body.lstrip("\n").removeprefix(f"# {self.title}\n")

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
    def aliases(self) -> list[str]:
        """Its other names. Older versions of Obsidian wrote `alias`, and lists with commas."""
        if self.moved_from:
            return self.moved_from.aliases
        header = frontmatter.split(self.text)[0]
        if not header or not _ALIASES.search(header):  # Parsing every header would be slow.
            return []
        names = []
        for value in (self.fields.get("aliases"), self.fields.get("alias")):
            if isinstance(value, str):
                names += [value, *value.split(",")]
            elif isinstance(value, list):
                names += [name for name in value if isinstance(name, str)]
        stripped = dict.fromkeys(name.strip() for name in names)
        return [name for name in stripped if name not in ("", "null", "~")]

    @cached_property
    def links(self) -> list[Link]:
        if is_canvas(self.path):
            return find_canvas_links(self.text)
        return find_links(self.text)

    @cached_property
    def mentions(self) -> frozenset[str]:
        """The last name in each of its links, by which most notes are quickly ruled out as
        backlinks.
        """
        return frozenset(last_name(link.target) for link in self.links)

    @cached_property
    def anchors(self) -> set[str]:
        return find_anchors(self.body)

    @cached_property
    def headings(self) -> list[Heading]:
        return find_headings(self.below_title)

    @cached_property
    def folded(self) -> tuple[str, str]:
        """What search reads: the path, title and aliases, one to a line, and the text."""
        names = [without_suffix(self.path), self.title, *self.aliases]
        return fold("\n".join(names)), fold(self.text)
