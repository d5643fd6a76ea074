"""The places in a note that a link can name after its `#`: headings, blocks and footnotes."""

import re
from collections import Counter

from attrs import frozen

from enso.knowledge.links import key, without_code_blocks

# A heading may stand inside a quote, a callout or a list item.
_HEADING = re.compile(r"(?m)^[ \t>]*+(?:[-*+] +)?(#{1,6})[ \t]+(.+)$|^(\S.*)\n(=+|-+)[ \t\r]*$")
# A block id ends a line or a cell of a table. After an embed it needs no space before it.
_BLOCK = re.compile(r"(?m)(\^[\w-]++)[ \t\r]*+(?:$|\|)")
_FOOTNOTE = re.compile(r"(?m)^ {0,3}(\[\^[^\]\s]+\]):")
_NOT_A_HEADING = ("^", "[^")


@frozen
class Heading:
    level: int
    slug: str
    id: str  # The slug, with a number if an earlier heading has the same one.


def find_headings(text: str) -> list[Heading]:
    levels = []
    slugs = []
    for marks, marked, underlined, rule in _HEADING.findall(without_code_blocks(text)):
        if marks:
            levels.append(len(marks))
        else:
            levels.append(1 if rule.startswith("=") else 2)
        slugs.append(heading_slug(marked or underlined))
    return list(map(Heading, levels, slugs, numbered(slugs)))


def numbered(slugs: list[str]) -> list[str]:
    """Tell repeated headings apart as GitHub does: `notes`, `notes-1`, `notes-2`."""
    ids: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for name in slugs:
        id = name
        while id in ids:
            repeats[name] += 1
            id = f"{name}-{repeats[name]}"
        ids[id] = None
    return list(ids)


def locate(fragment: str, headings: list[Heading]) -> str:
    """Return the id of the place that a fragment names. `A#B` is the first B below the first A."""
    if anchor(fragment).startswith(_NOT_A_HEADING):
        return anchor(fragment)
    parts = [part for part in fragment.split("#") if part.strip()]
    for path in (parts, [fragment], parts[-1:]):
        found = _follow(path, headings)
        if found:
            return found.id
    return anchor(fragment)


def _follow(path: list[str], headings: list[Heading]) -> Heading | None:
    wanted = [slug(part).replace("-", "") for part in path]
    level = 0
    for heading in headings:
        if wanted and heading.level > level and heading.slug.replace("-", "") == wanted[0]:
            level = heading.level
            del wanted[0]
            if not wanted:
                return heading
    return None


def find_anchors(text: str) -> set[str]:
    """Return every place in a note, as `anchor` spells it."""
    prose = without_code_blocks(text)
    found = {anchor(name) for name in (*_BLOCK.findall(prose), *_FOOTNOTE.findall(prose))}
    written = [marked or underlined for _, marked, underlined, _ in _HEADING.findall(prose)]
    found.update(map(slug, written))
    found.update(numbered([heading_slug(heading) for heading in written]))
    return found


def is_among(fragment: str, anchors: set[str]) -> bool:
    """Whether a link's fragment names one of these places.

    Obsidian reads punctuation as a space and GitHub drops it, so the breaks between words are
    ignored. A `#` in the fragment may lead to a subheading, or be part of the heading itself.
    """
    if anchor(fragment) in anchors:
        return True
    if anchor(fragment).startswith(_NOT_A_HEADING):
        return False
    wanted = {anchor(fragment).replace("-", ""), slug(fragment).replace("-", "")}
    return any(place.replace("-", "") in wanted for place in anchors)


def anchor(fragment: str) -> str:
    """Spell a link's fragment so that `Get Started!`, `get-started` and `A#Get started` agree."""
    last = fragment.rstrip("# \t\r").rpartition("#")[2].strip()
    if last.startswith(_NOT_A_HEADING):
        return key(last)
    return slug(last)


def heading_slug(heading: str) -> str:
    """Spell a heading as it is shown, which is without its block id."""
    return slug(_BLOCK.sub("", heading))


def slug(heading: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", re.sub(r"[.'’]", "", key(heading))))
