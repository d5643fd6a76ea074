"""Drawing blocks as mrkdwn and, where Slack would highlight code, as Markdown again."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby
from urllib.parse import quote

from attrs import evolve, frozen

from enso.transports.markdown import Block, Span, parse
from enso.transports.splitting import split

MAX_TEXT = 3900  # UTF-8 bytes: chat.update refuses more than 4,000.
MAX_MARKDOWN = 11_000
MAX_BLOCKS = 45  # Slack expands a Markdown block, and a message holds 50.
TABLE_WIDTH = 120
# Slack publishes no list. A wrong guess costs only the highlighting.
HIGHLIGHTED = frozenset(
    """bash c c# c++ clojure console cpp cs csharp css dart diff docker dockerfile elixir erlang go
    golang graphql groovy haskell hcl html http ini java javascript js json jsx julia kotlin kt
    latex lua make makefile markdown matlab md nginx objectivec ocaml perl php powershell protobuf
    py python r rb rs ruby rust scala scss sh shell sql swift toml ts tsx typescript xml yaml yml
    zsh""".split()  # noqa: SIM905
)
_CLICKABLE = re.compile(r"(https?://|slack://|mailto:)\S", re.IGNORECASE)
_MENTION = re.compile(r"(<@[UW][A-Z0-9]+>|<#[CG][A-Z0-9]+>)")
_BROADCAST = re.compile(r"<!(channel|here|everyone|group|subteam)", re.IGNORECASE)
_INVISIBLE = "\u200b"
_MRKDWN = (("bold", "*"), ("italic", "_"), ("strike", "~"))
_MARKDOWN = (("bold", "**"), ("italic", "*"), ("strike", "~~"))


@frozen
class Part:
    """`text` is the whole part, so it can stand in when `markdown` is refused."""

    text: str
    markdown: str = ""


def render(markdown: str) -> list[Part]:
    blocks = [_by_link_rule(block) for block in parse(markdown, TABLE_WIDTH)]
    native = any(map(_is_highlighted, blocks))

    def cost(block: Block) -> float:
        share = (len(_mrkdwn(block).encode()) + 2) / MAX_TEXT
        return (
            max(share, (len(_markdown(block)) + 2) / MAX_MARKDOWN, 1 / MAX_BLOCKS)
            if native
            else share
        )

    return [_part(message) for message in split(blocks, cost)]


def escape(text: str) -> str:
    """Without its angle brackets, nothing can ping."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _part(blocks: list[Block]) -> Part:
    def drawn(draw: Callable[[Block], str]) -> str:
        return "".join(block.gap + draw(block) for block in blocks).lstrip("\n")

    native = drawn(_markdown) if any(map(_is_highlighted, blocks)) else ""
    # Code in a Markdown block cannot be escaped, so a ping in it rules the block out.
    return Part(drawn(_mrkdwn), "" if _BROADCAST.search(native) else native)


def _is_highlighted(block: Block) -> bool:
    return (block.language or "").lower() in HIGHLIGHTED


def _by_link_rule(block: Block) -> Block:
    """A link that Slack cannot open is shown as its target, in code."""
    spans = (
        Span(span.target, span.styles | {"code"})
        if span.target and not _CLICKABLE.match(span.target)
        else span
        for span in block.spans
    )
    return evolve(block, spans=tuple(spans))


def _mrkdwn(block: Block) -> str:
    if block.language is not None:
        return f"```\n{_unfenced(escape(block.text))}\n```"
    spans = block.spans
    if block.heading:
        spans = tuple(evolve(span, styles=span.styles | {"bold"}) for span in spans)
    return _quoted(block, block.lead + _marked(spans, _MRKDWN, _mrkdwn_span))


def _mrkdwn_span(span: Span) -> str:
    if span.target:
        url = escape(_url(span.target))
        return f"<{url}>" if span.text == span.target else f"<{url}|{_unfenced(escape(span.text))}>"
    if "code" not in span.styles:
        return _unfenced(_around_mentions(span.text, escape))
    text = escape(span.text)
    return _unfenced(text) if "`" in text else f"`{text}`"  # mrkdwn cannot quote a backtick.


def _markdown(block: Block) -> str:
    if block.language is not None:
        fence = _backticks(block.text, 3)
        return _quoted(block, f"{fence}{block.language}\n{block.text}\n{fence}")
    lead = block.lead.replace("•", "-") + ("#" * block.heading + " " if block.heading else "")
    # After a fence or a cut the list is over, and an indented line would be read as code.
    lead = lead if block.tight else lead.lstrip()
    return _quoted(block, lead + _marked(block.spans, _MARKDOWN, _markdown_span))


def _markdown_span(span: Span) -> str:
    if span.target:
        url = _url(span.target).replace("(", "%28").replace(")", "%29")
        return f"[{_literal(span.text)}]({url})"
    if "code" not in span.styles:
        return _around_mentions(span.text, _literal)
    ticks, pad = _backticks(span.text, 1), " " * ("`" in span.text)
    return f"{ticks}{pad}{span.text}{pad}{ticks}"


def _literal(text: str) -> str:
    text = re.sub(r"[\\`*\[\]~]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]", r"\\\g<0>", text)
    return re.sub(r"@(?=channel|here|everyone)", f"@{_INVISIBLE}", escape(text))


def _marked(
    spans: Sequence[Span], marks: Sequence[tuple[str, str]], leaf: Callable[[Span], str]
) -> str:
    """Wrap each run of a style once. A mark must touch its words and cannot span lines."""
    if not marks:
        return "".join(map(leaf, spans))
    (style, mark), drawn = marks[0], []
    for styled, run in groupby(spans, lambda span: style in span.styles):
        inner = _marked(list(run), marks[1:], leaf)
        drawn.append(re.sub(r"\S(.*\S)?", rf"{mark}\g<0>{mark}", inner) if styled else inner)
    return "".join(drawn)


def _around_mentions(text: str, protect: Callable[[str], str]) -> str:
    """One person may be mentioned and a channel linked to; all else is only text."""
    return "".join(s if i % 2 else protect(s) for i, s in enumerate(_MENTION.split(text)))


def _quoted(block: Block, text: str) -> str:
    return "\n".join(f"> {line}" for line in text.split("\n")) if block.quoted else text


def _unfenced(text: str) -> str:
    return re.sub(r"``(?=`)", f"``{_INVISIBLE}", text)


def _backticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall(r"`+", text))])


def _url(target: str) -> str:
    return re.sub(r"[\s|<>`\\]", lambda found: quote(found[0]), target)
