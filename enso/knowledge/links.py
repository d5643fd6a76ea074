"""Finding the links in a note, by position, so that a repair changes nothing else."""

import re
import unicodedata
from collections.abc import Iterator
from urllib.parse import unquote

from attrs import evolve, frozen

# Brackets may stand inside in pairs, as in `[[Plan [old]]]`, but `[[[A]]]` is a link in brackets.
WIKI = re.compile(
    r"(?<!\\)\[\[(?!\[[^\[\]\n]{0,1000}+\]\]\])"
    r"((?>(?:[^\[\]\n]|\[[^\[\]\n]{0,200}+\]){1,1000}))\]\]"
)
_ADDRESS = r"(?:<([^<>\n]{1,1000})>|((?:[^\s()<\\]|\\.|\([^\s()]{0,200}\)){1,1000}))"
_TITLE = r"""(?:[ \t]+(?:"[^"\n]{0,500}"|'[^'\n]{0,500}'|\([^()\n]{0,500}\)))?[ \t]*"""
_INLINE = re.compile(rf"(?<!\\)\]\([ \t]*{_ADDRESS}{_TITLE}\)")
_DEFINITION = re.compile(rf"(?m)^ {{0,3}}\[(?!\^)[^\[\]\n]+\]:[ \t]*{_ADDRESS}{_TITLE}\r?$")
_OUTSIDE = re.compile(r"(?i)//|[a-z][a-z0-9+.-]*://|(mailto|tel|sms|data|file|javascript|geo|urn):")
_FENCE = re.compile(r"[\s>]*+(?:[-*+] +|\d+[.)] +)?(`{3,}+(?!.*`)|~{3,})(.*)")
_ITEM = re.compile(r"[\s>]*([-*+]|\d+[.)])\s")
_CODE = re.compile(r"(?<![`\\])(`{1,8})(?!`).+?(?<!`)\1(?!`)")
_PROPERTIES = re.compile(r"\s*---[ \t\r]*\n.*?\n---[ \t\r]*(?=\n|\Z)", re.DOTALL)
_OPEN_QUOTE = re.compile(r"""(?:[:,\[-][ \t]*|^[ \t]*)(["'])(?>(?:(?!\1).|''|\\")*)$""")
_ESCAPES = {"'": "''", '"': '\\"'}
_BARE_CR = re.compile(r"\r(?!\n)")
_SEARCHES = ("##", "^^")  # Obsidian offers matches for these while one types. They lead nowhere.


@frozen
class Link:
    """`start` and `end` enclose the target as written, without its heading or label."""

    target: str
    heading: str = ""
    label: str = ""
    wiki: bool = True
    start: int = 0
    end: int = 0
    quote: str = ""  # The YAML quotation mark around it, if it stands in the frontmatter.

    def escaped(self, target: str) -> str:
        """Return a new target as it must be written in this link's place."""
        if self.quote:
            return target.replace(self.quote, _ESCAPES[self.quote])
        return target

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
    """Find the links in a note's text, which may still have its BOM and any kind of line end."""
    text = _BARE_CR.sub("\n", text)
    if text.startswith("\ufeff"):
        text = " " + text[1:]
    properties = _PROPERTIES.match(text)
    body = properties.end() if properties else 0
    prose = _CODE.sub(_blank, text[:body] + without_code_blocks(text[body:]))
    found: list[Link | None] = []
    for match in WIKI.finditer(prose):
        inner = text[match.start(1) : match.end(1)]  # A heading may have code in it.
        if not inner.startswith(_SEARCHES):
            found.append(wiki_link(inner, match.start(1)))
    prose = WIKI.sub(lambda link: "x" * len(link[0]), prose)
    for match in (*_INLINE.finditer(prose), *_DEFINITION.finditer(prose)):
        group = 1 if match[1] else 2
        found.append(markdown_link(text[match.start(group) : match.end(group)], match.start(group)))
    links = _apart(filter(None, found))
    return [_in_properties(link, text) if link.start < body else link for link in links]


def key(name: str) -> str:
    """Names match whatever their letter case, and however the file system composes accents.

    Obsidian also takes a no-break space, as macOS puts in a screenshot's name, for a plain one.
    """
    composed = unicodedata.normalize("NFC", name).casefold()
    return composed.replace("\u00a0", " ").replace("\u202f", " ")


def _blank(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _in_properties(link: Link, text: str) -> Link:
    """Read a link in the frontmatter, where YAML may have quoted and escaped it."""
    before = text[max(0, link.start - 1000) : link.start].rpartition("\n")[2]
    opened = _OPEN_QUOTE.search(before)
    if opened is None:
        return link
    quote = opened[1]
    return evolve(link, target=link.target.replace(_ESCAPES[quote], quote), quote=quote)


def _apart(links: Iterator[Link]) -> Iterator[Link]:
    """Drop a link that lies inside another, as in `[a]([[b]])`."""
    end = 0
    for link in sorted(links, key=lambda link: link.start):
        if link.start >= end:
            end = link.end
            yield link


def without_code_blocks(text: str) -> str:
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
