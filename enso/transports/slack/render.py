"""Turning a reply into Slack messages: mrkdwn, and native Markdown where mrkdwn falls short."""

import re

from attrs import evolve, frozen

from enso.markdown.blocks import Block, Span, merged
from enso.markdown.parse import parse
from enso.markdown.splitting import split
from enso.transports.slack import mrkdwn, native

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
_GAP = len("\n\n")
_CLICKABLE = re.compile(r"(https?://|slack://|mailto:)\S", re.IGNORECASE)
_BROADCAST = re.compile(r"<!(channel|here|everyone|group|subteam)", re.IGNORECASE)


@frozen
class Part:
    """One message. `text` is all of it, so it can stand in when `markdown` is refused."""

    text: str
    markdown: str = ""


def render(markdown: str) -> list[Part]:
    blocks = [_by_link_rule(block) for block in parse(markdown, TABLE_WIDTH)]
    cost = _cost_as_mrkdwn
    if any(map(_needs_native, blocks)):
        cost = _cost_in_both_formats
    return [_part(message) for message in split(blocks, cost)]


def _part(blocks: list[Block]) -> Part:
    text = "".join(block.gap + mrkdwn.draw(block) for block in blocks).lstrip("\n")
    if not any(map(_needs_native, blocks)):
        return Part(text)
    markdown = native.draw_message(blocks)
    # Code in a Markdown block cannot be escaped, so a ping in it rules the block out.
    if _BROADCAST.search(markdown) or len(markdown) > MAX_MARKDOWN:
        return Part(text)
    return Part(text, markdown)


def _needs_native(block: Block) -> bool:
    is_highlighted = (block.language or "").lower() in HIGHLIGHTED
    return is_highlighted or not mrkdwn.is_exact(block)


def _cost_as_mrkdwn(block: Block) -> float:
    return (len(mrkdwn.draw(block).encode()) + _GAP) / MAX_TEXT


def _cost_in_both_formats(block: Block) -> float:
    share = max(_cost_as_mrkdwn(block), (native.longest_size(block) + _GAP) / MAX_MARKDOWN)
    if block.tight:  # The items of a list make one Slack block together.
        return share
    return max(share, 1 / MAX_BLOCKS)


def _by_link_rule(block: Block) -> Block:
    """Show each link that Slack cannot open as its target, in code."""
    spans = []
    for span in block.spans:
        if span.target and not _CLICKABLE.match(span.target):
            spans.append(Span(span.target, span.styles | {"code"}))
        else:
            spans.append(span)
    return evolve(block, spans=merged(spans))
