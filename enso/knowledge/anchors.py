"""The places in a note that a link can name after its `#`: headings, blocks and footnotes."""

import re

from enso.knowledge.links import key, without_code_blocks

# A heading may stand inside a quote, a callout or a list item.
_HEADING = re.compile(r"(?m)^[ \t>]*+(?:[-*+] +)?#{1,6}[ \t]+(.+)$|^(\S.*)\n(?:=+|-+)[ \t\r]*$")
# A block id ends a line or a cell of a table. After an embed it needs no space before it.
_BLOCK = re.compile(r"(?m)(\^[\w-]++)[ \t\r]*+(?:$|\|)")
_FOOTNOTE = re.compile(r"(?m)^ {0,3}(\[\^[^\]\s]+\]):")


def find_anchors(text: str) -> set[str]:
    """Return every place in a note, as `anchor` spells it."""
    prose = without_code_blocks(text)
    found = {anchor(name) for name in (*_BLOCK.findall(prose), *_FOOTNOTE.findall(prose))}
    for marked, underlined in _HEADING.findall(prose):
        heading = marked or underlined
        found.add(slug(heading))
        found.add(slug(_BLOCK.sub("", heading)))
    return found


def is_among(fragment: str, anchors: set[str]) -> bool:
    """Whether a link's fragment names one of these places.

    Obsidian reads punctuation as a space and GitHub drops it, so the breaks between words are
    ignored. A `#` in the fragment may lead to a subheading, or be part of the heading itself.
    """
    if anchor(fragment) in anchors:
        return True
    wanted = {anchor(fragment).replace("-", ""), slug(fragment).replace("-", "")}
    return any(place.replace("-", "") in wanted for place in anchors)


def anchor(fragment: str) -> str:
    """Spell a link's fragment so that `Get Started!`, `get-started` and `A#Get started` agree."""
    last = fragment.rstrip("# \t\r").rpartition("#")[2].strip()
    if last.startswith(("^", "[^")):
        return key(last)
    return slug(last)


def slug(heading: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", re.sub(r"[.'’]", "", key(heading))))
