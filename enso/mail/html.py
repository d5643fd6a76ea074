"""The text of an HTML mail, without what its reader would not see.

This knows the usual ways of hiding text and is no browser, so it is a courtesy and not a guard.
"""

import re
from collections.abc import Iterator
from html import escape
from html.parser import HTMLParser

from attrs import evolve, frozen

MAX_HTML = 400_000  # Characters.
MAX_RULES = 400
MAX_DEPTH = 100  # Deeper tags are left out and their text kept, since inscriptis would lose both.
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "wbr"}
_NEVER_SHOWN = {"style", "script", "title"}
_HIDING = {"template", "noscript", "iframe", "object", "datalist", "dialog", "desc", "noembed"}
_BLOCKS = {"div", "p", "tr", "table", "h1", "h2", "h3", "h4", "h5", "h6", "center", "section"}
_KEPT = {"ul", "ol", "li", "pre", "blockquote", "a"}
_CLOSED_BY_ITS_LIKE = {"p", "li", "td", "tr"}
_NAMED = {"white": (255, 255, 255), "black": (0, 0, 0), "snow": (255, 250, 250)}
_PIXELS = {"em": 16, "rem": 16, "%": 0.16, "pt": 1.33, "in": 96, "cm": 38, "vw": 10, "vh": 10}
_OFFSETS = ("left", "top", "right", "text-indent", "margin", "margin-left", "margin-top")

Style = dict[str, str]
Colour = tuple[int, ...]


@frozen
class _Element:
    """An open element. All but `is_gone` can be set anew by one inside it."""

    tag: str = ""
    names: frozenset[str] = frozenset()  # Its tag, .classes and #id.
    around: frozenset[str] = frozenset()  # Those of its ancestors that a rule asks about.
    closing: str = ""
    is_gone: bool = False
    is_invisible: bool = False
    is_tiny: bool = False
    colour: Colour | None = (0, 0, 0)  # None where it is not known, and empty if transparent.
    background: Colour | None = (255, 255, 255)

    @property
    def hides_text(self) -> bool:
        if self.is_gone or self.is_invisible or self.is_tiny or self.colour == ():
            return True
        if not self.colour or not self.background:
            return False
        return all(abs(a - b) < 16 for a, b in zip(self.colour, self.background, strict=True))


@frozen
class _Rule:
    own: frozenset[str]
    around: frozenset[str]
    style: Style


def visible_text(html: str, *, links: bool = False) -> tuple[str, bool]:
    """The text, and whether any was hidden."""
    from inscriptis import get_text  # type: ignore[import-untyped]
    from inscriptis.model.config import ParserConfig  # type: ignore[import-untyped]

    pruner = _Pruner(html[:MAX_HTML])
    # The parser raises at a malformed `<![`, and at a character's number of thousands of digits.
    safe = re.sub(r"&#\d{20,};?", "\ufffd", html[:MAX_HTML]).replace("<![", "<!-[")
    pruner.feed(f"{safe}<br>")  # The tag flushes the last text, which `close` is slow to do.
    if len(html) > MAX_HTML:
        pruner.kept.append("<br>[The rest is too long to read.]")
    pruned = f"<html><body>{''.join(pruner.kept)}</body></html>"
    return get_text(pruned, ParserConfig(display_links=links)), pruner.has_hidden


class _Pruner(HTMLParser):
    """Writes the document again with only its visible text, and with table rows as lines."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.kept: list[str] = []
        self.has_hidden = False
        self._rules = list(_rules_in(html))[:MAX_RULES]
        self._asked_about = frozenset(name for rule in self._rules for name in rule.around)
        self._open = [_Element()]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _VOID:
            if tag in ("br", "hr") and not self._open[-1].is_gone:
                self.kept.append("<br>")
            return
        if tag in _CLOSED_BY_ITS_LIKE and self._open[-1].tag == tag:
            self.handle_endtag(tag)
        given = {name: value or "" for name, value in reversed(attrs)}
        element = self._styled(tag, given)
        written = "div" if tag in _BLOCKS else tag if tag in _KEPT else ""
        if element.is_gone:
            written = ""
        elif tag in ("td", "th"):
            self.kept.append(" ")
        elif written == "div" and len(self._open) > MAX_DEPTH:
            self.kept.append("<br>")
        if written and len(self._open) <= MAX_DEPTH:
            self.kept.append(f'<{written} href="{escape(given.get("href", "")[:500])}">')
            element = evolve(element, closing=f"</{written}>")
        self._open.append(element)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)  # A browser takes `<div/>` for `<div>`.

    def handle_endtag(self, tag: str) -> None:
        if any(element.tag == tag for element in self._open[-MAX_DEPTH:]):
            while True:
                element = self._open.pop()
                self.kept.append(element.closing)
                if element.tag == tag:
                    return

    def handle_data(self, data: str) -> None:
        element = self._open[-1]
        if element.tag in _NEVER_SHOWN:
            return
        if not element.hides_text:
            self.kept.append(escape(data))
        elif any(map(str.isalnum, data)):
            self.has_hidden = True

    def _styled(self, tag: str, given: dict[str, str]) -> _Element:
        parent = self._open[-1]
        classes = (f".{name}" for name in given.get("class", "").lower().split())
        names = frozenset([tag, f"#{given.get('id', '').lower()}", *classes])
        around = parent.around | (parent.names & self._asked_about)
        style = {"color": given.get("color", ""), "background": given.get("bgcolor", "")}
        for rule in self._rules:
            if rule.own <= names and rule.around <= around:
                style |= rule.style
        style |= _declarations(given.get("style", ""))
        is_gone = parent.is_gone or tag in _HIDING or "hidden" in given or _is_gone(style)
        element = evolve(parent, tag=tag, names=names, around=around, closing="", is_gone=is_gone)
        return _with_inherited(element, style, has_picture="background" in given)


def _with_inherited(element: _Element, style: Style, *, has_picture: bool) -> _Element:
    if "visibility" in style:
        element = evolve(element, is_invisible=style["visibility"] in ("hidden", "collapse"))
    font = style.get("font-size") or style.get("font", "")
    size = _pixels(font)
    if size is not None and not (element.is_tiny and re.match(r"[\d.]+(em|%)", font)):
        element = evolve(element, is_tiny=size < 4)
    if style["color"] not in ("", "inherit"):
        element = evolve(element, colour=_colour(style["color"]))
    background = style.get("background-color") or style["background"]
    if has_picture or "background-image" in style or "url(" in style["background"]:
        return evolve(element, background=None)
    if background not in ("", "none", "inherit") and _colour(background) != ():
        return evolve(element, background=_colour(background))
    return element


def _is_gone(style: Style) -> bool:
    def is_under(limit: float, *keys: str) -> bool:
        sizes = (_pixels(style[key]) for key in keys if key in style)
        return any(size is not None and size < limit for size in sizes)

    is_clipped = any(style.get(f"overflow{axis}") == "hidden" for axis in ("", "-x", "-y"))
    effects = " ".join(style.get(key, "") for key in ("transform", "clip", "clip-path"))
    return (
        style.get("display") == "none"
        or is_under(0.1, "opacity")
        or is_under(-500, *_OFFSETS)
        or (is_clipped and is_under(2, "height", "max-height", "width", "max-width"))
        or bool(re.search(r"scale[xy]?\(0\)|rect\([01](px)?[ ,]+[01]\D|inset\((50|100)%", effects))
    )


def _pixels(value: str) -> float | None:
    found = re.match(r"(-?(?:\d{1,9}(?:\.\d*)?|\.\d+))([a-z%]*)(?:$|[ /])", value)
    if found is None:
        return None
    return float(found[1]) * _PIXELS.get(found[2], 1)


def _colour(value: str) -> Colour | None:
    value = value.strip().lower()
    if value == "transparent":
        return ()
    if re.fullmatch(r"#[0-9a-f]{3}", value):
        return tuple(int(digit * 2, 16) for digit in value[1:])
    if re.fullmatch(r"#?[0-9a-f]{6}", value):
        return tuple(bytes.fromhex(value.lstrip("#")))
    numbers = [float(each) for each in re.findall(r"\d{0,3}\.?\d{1,3}", value)]
    if value.startswith("rgb") and len(numbers) >= 3:
        return () if numbers[3:] and numbers[3] < 0.1 else tuple(map(int, numbers[:3]))
    return _NAMED.get(value)


def _declarations(text: str) -> Style:
    style = {}
    for each in _without_comments(text.lower()).split(";"):
        key, _, value = each.partition(":")
        style[key.strip()] = value.partition("!")[0].strip()
    return style


def _without_comments(css: str) -> str:
    return re.sub(r"/\*.*?(\*/|\Z)", "", css, flags=re.DOTALL)


def _rules_in(html: str) -> Iterator[_Rule]:
    """The simple rules of the style sheets. Those for only some screens are passed over."""
    for sheet in re.findall(r"<style[^<>]*>(.*?)(?:</style|\Z)", html.lower(), re.DOTALL):
        heads: list[str] = []
        css = _without_comments(sheet).replace("<!--", "")
        for text, brace in re.findall(r"([^{}]*)([{}]|\Z)", css):
            if brace == "{":
                heads.append(text.rpartition(";")[2])
            elif heads:
                selectors = heads.pop()
                if not any("(" in head or "print" in head for head in heads[-3:]):
                    yield from _rules_for(selectors, _declarations(text))


def _rules_for(selectors: str, style: Style) -> Iterator[_Rule]:
    for selector in selectors.split(","):
        if re.fullmatch(r"[\w\s.#>-]+", selector):
            *around, own = selector.replace(">", " ").split() or [""]
            if own:
                yield _Rule(_names_in(own), _names_in(" ".join(around)), style)


def _names_in(selector: str) -> frozenset[str]:
    return frozenset(re.findall(r"[.#]?[\w-]+", selector))
