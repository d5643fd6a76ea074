"""The links in an Obsidian canvas, which is JSON whose cards each show a file or some Markdown."""

import json
import re
from collections.abc import Iterator

from attrs import evolve, frozen

from enso.knowledge.links import Link, find_links

_FIELD = re.compile(r'"(file|background|text)"\s*:\s*("(?>(?:[^"\\]++|\\.)*)")')


@frozen
class Card:
    """`start` and `end` enclose the JSON string that holds `value`."""

    value: str
    is_a_path: bool
    start: int
    end: int


def is_canvas(path: str) -> bool:
    return path.lower().endswith(".canvas")


def cards(text: str) -> Iterator[Card]:
    """Find the cards by position, so that a repair leaves the rest of the JSON as it was saved."""
    for field in _FIELD.finditer(text):
        try:
            value = json.loads(field[2])
        except ValueError:
            continue
        yield Card(value, field[1] != "text", *field.span(2))


def find_canvas_links(text: str) -> list[Link]:
    """Return a canvas's links, each with the position of its card."""
    found = []
    for card in cards(text):
        if card.is_a_path:
            links = [Link(card.value)]
        else:
            links = find_links(card.value)
        found += [evolve(link, start=card.start, end=card.end) for link in links]
    return found
