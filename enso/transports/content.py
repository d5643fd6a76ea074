"""What a message says, in the form that every platform's reader gives it to the agent."""

import logging
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from attrs import Factory, evolve, frozen

from enso.core.text import as_data, backticks_for, one_line, well_formed
from enso.transports.base import Attachment

COMMAND = re.compile(r"[/!]\w+(@\w+)?(\s|$)")
NOT_TAKEN = "I could not take that message. Please send it again; the details are in `enso logs`."
# What stands for the sender's words when they have only passed something on.
FORWARDED_ONE = "(I forwarded the message shown in the context.)"
FORWARDED_SEVERAL = "(I forwarded the messages shown in the context.)"
log = logging.getLogger(__name__)


@frozen
class Content:
    """`text` is the author's own words, and `context` is what they quoted or passed on."""

    text: str = ""
    context: str = ""
    attachments: list[Attachment] = Factory(list)

    @property
    def is_empty(self) -> bool:
        return not (self.text or self.context or self.attachments)

    def in_full(self) -> str:
        """Everything in one text, with the author's own files named."""
        own_files = [f"(File: {one_line(each.name)})" for each in self._own_attachments()]
        return lines([self.text, *own_files, self.context])

    def as_context(self, heading: str, author: str) -> "Content":
        """The same content as something that `author` said, and not the person now asking."""
        if self.is_empty:
            return self
        source = well_formed(one_line(author))
        attachments = [evolve(each, source=each.source or source) for each in self.attachments]
        # It is indented under its heading, so that no one can write a line in another's name.
        context = f"{well_formed(one_line(heading))}:\n{as_data(self.in_full())}"
        return Content("", context, attachments)

    def as_request(self) -> "Content":
        """The content as the inbox should get it.

        A message with attachments is never a command, so a command that happens to answer a
        photo leaves the photo behind.
        """
        if COMMAND.match(self.text):
            return evolve(self, attachments=self._own_attachments())
        return self

    def _own_attachments(self) -> list[Attachment]:
        return [each for each in self.attachments if not each.source]


def combined(contents: list[Content]) -> Content:
    return Content(
        lines(each.text for each in contents),
        lines(each.context for each in contents),
        [attachment for each in contents for attachment in each.attachments],
    )


def unreadable(kind: object) -> str:
    """The line that stands in for a part of a message that Enso does not understand."""
    return f"(Enso could not read this part: {well_formed(one_line(str(kind), 80))})"


def read_part(kind: object, read: Callable[[], Content]) -> Content:
    """Read one part of a message. If its shape is unexpected, name it, so the rest is kept."""
    try:
        content = read()
        return Content(well_formed(content.text), well_formed(content.context), content.attachments)
    except Exception as error:
        log.warning("A part of a message could not be read: %.80r: %.200r", kind, error)
        return Content(unreadable(kind))


def attached(ref: str, name: str, size: object, *, is_voice: bool = False) -> Content:
    """Content that is one file. A size that is not a number counts as unknown."""
    if type(size) is not int or not 0 <= size < 10**18:
        size = None
    return Content(attachments=[Attachment(well_formed(ref), well_formed(name), size, is_voice)])


# Structure is written as Markdown, which every agent reads.


def lines(texts: Iterable[str | None]) -> str:
    """One text to a line, without the empty ones."""
    return "\n".join(text for text in texts if text)


def link(label: str, target: str) -> str:
    if not label or label == target:
        return target
    # The platform made a link of what was typed, such as example.com or notes.md.
    if not target or re.sub(r"^\w+:(//)?", "", target) == label:
        return label
    return f"{label} ({target})"


def instant(unix_time: float) -> str:
    return f"{datetime.fromtimestamp(unix_time, UTC):%Y-%m-%d %H:%M} UTC"


def styled(text: str, mark: str) -> str:
    """The text between two marks, with its outer spaces left outside them."""
    core = text.strip()
    if not core:
        return text
    return text.replace(core, f"{mark}{core}{mark}", 1)


def code_block(code: str, language: str) -> str:
    fence = backticks_for(code, 3)
    return lines([fence + language, code.removesuffix("\n"), fence])


def quotation(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


def list_item(marker: str, text: str) -> str:
    indent = " " * (len(marker) + 1)
    return f"{marker} " + text.replace("\n", f"\n{indent}")


def table(rows: list[list[str]]) -> str:
    """One row to a line. An empty cell keeps its place, so the columns stay in step."""
    return "\n".join("| " + " | ".join(map(_cell, row)) + " |" for row in rows)


def _cell(text: str) -> str:
    return "<br>".join(text.replace("|", "\\|").splitlines())
