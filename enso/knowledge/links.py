"""Finding the links and headings in a note, by position, so that a repair changes nothing else."""

import re
import unicodedata
from collections.abc import Iterator
from urllib.parse import unquote

from attrs import frozen

_WIKI = re.compile(r"(?<!\\)\[\[([^\[\]\n]{1,1000})\]\]")
_ADDRESS = r"(?:<([^<>\n]{1,1000})>|((?:[^\s()<\\]|\\.|\([^\s()]{0,200}\)){1,1000}))"
_TITLE = r"""(?:[ \t]+(?:"[^"\n]{0,500}"|'[^'\n]{0,500}'))?[ \t]*"""
_INLINE = re.compile(rf"(?<![\]\\])\]\([ \t]*{_ADDRESS}{_TITLE}\)")
_DEFINITION = re.compile(rf"(?m)^ {{0,3}}\[(?!\^)[^\[\]\n]+\]:[ \t]*{_ADDRESS}{_TITLE}\r?$")
_OUTSIDE = re.compile(r"(?i)//|[a-z][a-z0-9+.-]*://|(mailto|tel|sms|data|file|javascript|geo|urn):")
_FENCE = re.compile(r"[\s>]*+(?:[-*+] +|\d+[.)] +)?(`{3,}+(?!.*`)|~{3,})(.*)")
_ITEM = re.compile(r"[\s>]*([-*+]|\d+[.)])\s")
_CODE = re.compile(r"(?<![`\\])(`{1,8})(?!`).+?(?<!`)\1(?!`)")
_HEADING = re.compile(r"(?m)^ {0,3}#{1,6}[ \t]+(.+)$|^(\S.*)\n(?:=+|-+)[ \t\r]*$")
_BLOCK = re.compile(r"(?m)(?:^|\s)(\^[\w-]+)[ \t\r]*$")


@frozen
class Link:
    """`start` and `end` enclose the target as written, without its heading or label."""

    target: str
    heading: str = ""
    label: str = ""
    wiki: bool = True
    start: int = 0
    end: int = 0

    def __str__(self) -> str:
        if self.heading:
            whole = f"{self.target}#{self.heading}"
        else:
            whole = self.target
        if self.wiki:
            return f"[[{whole}]]"
        return f"({whole})"


def wiki_link(inner: str, at: int = 0) -> Link:
    """Read what stands between `[[` and `]]`. In a table the bar is written with a backslash."""
    address, _, label = inner.partition("|")
    target, _, heading = address.removesuffix("\\").partition("#")
    return Link(target.strip(), heading.strip(), label.strip(), True, at, at + len(target))


def markdown_link(address: str, at: int = 0) -> Link | None:
    """Read the address of `[label](address)`. None if it points outside the notes."""
    if _OUTSIDE.match(address):
        return None
    target, _, heading = address.partition("#")
    plain = unquote(re.sub(r"\\(\W)", r"\1", target))
    return Link(plain, unquote(heading), "", False, at, at + len(target))


def find_links(text: str) -> list[Link]:
    prose = _CODE.sub(lambda code: " " * len(code[0]), _without_code_blocks(text))
    found: list[Link | None] = [wiki_link(m[1], m.start(1)) for m in _WIKI.finditer(prose)]
    for match in (*_INLINE.finditer(prose), *_DEFINITION.finditer(prose)):
        group = 1 if match[1] else 2
        found.append(markdown_link(match[group], match.start(group)))
    return sorted(_apart(filter(None, found)), key=lambda link: link.start)


def find_anchors(text: str) -> set[str]:
    """What a link's `#heading` may name: headings and `^block` ids, as `anchor` spells them."""
    prose = _without_code_blocks(text)
    headings = (first or second for first, second in _HEADING.findall(prose))
    return {anchor(name) for name in (*headings, *_BLOCK.findall(prose))}


def anchor(heading: str) -> str:
    """Spell a heading so that `Get Started!`, `get-started` and `A#Get started` agree."""
    last = heading.rstrip("# \t\r").rpartition("#")[2]
    return "-".join(re.findall(r"[^\W_]+", re.sub(r"[.'’]", "", key(last))))


def key(name: str) -> str:
    """Names match whatever their letter case, and however the file system composes accents."""
    return unicodedata.normalize("NFC", name).casefold()


def _apart(links: Iterator[Link]) -> Iterator[Link]:
    """Drop a link that lies inside another, as in `[a]([[b]])`."""
    end = 0
    for link in sorted(links, key=lambda link: link.start):
        if link.start >= end:
            end = link.end
            yield link


def _without_code_blocks(text: str) -> str:
    """The text with fenced and indented code blanked, and every position unchanged."""
    lines = text.split("\n")
    fence = ""
    in_list = False
    may_indent = True
    for number, line in enumerate(lines):
        mark = _FENCE.match(line)
        indented = line.startswith(("    ", "\t"))
        if fence:
            if mark and mark[1].startswith(fence) and not mark[2].strip():
                fence = ""
        elif not line.strip():
            may_indent = True
            continue
        elif indented and may_indent and not in_list:
            pass
        elif mark:
            fence = mark[1]
        else:
            in_list = bool(_ITEM.match(line)) or (in_list and (line[0] in " \t" or not may_indent))
            may_indent = False
            continue
        lines[number] = " " * len(line)
    return "\n".join(lines)
