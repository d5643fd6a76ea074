"""Reading Slack's two kinds of formatted text: mrkdwn with its tokens, and Block Kit."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from attrs import Factory, evolve, frozen

from enso.transports import content
from enso.transports.content import Content, combined, lines, read_part
from enso.transports.slack.api import Json

MAX_INDENT = 8  # As deep as Slack nests a list.
_TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_MARKS = {"code": "`", "strike": "~", "italic": "_", "bold": "*"}
# Where the blocks that only arrange other things keep them, in the order that Slack shows them.
_PARTS = (
    "title",
    "rich_text_title",
    "name",
    "label",
    "subtitle",
    "hero_image",
    "text",
    "body",
    "description",
    "details",
    "output",
    "fields",
    "elements",
    "child_blocks",
    "tasks",
    "rows",
    "items",
    "block",
    "element",
    "placeholder",
    "options",
    "hint",
    "sources",
    "accessory",
    "actions",
)


def labels_in(mrkdwn: object) -> dict[str, str]:
    """The labels that a text's tokens give, by what each token refers to."""
    if not isinstance(mrkdwn, str):
        return {}
    return {ref: label for ref, label in _TOKEN.findall(mrkdwn) if label}


@frozen
class BlockReader:
    """`name_of` names a user or a channel by its id, and gives nothing for one it does not know.

    Blocks refer to a user group by its id alone, so `labels` lends them the message's own labels.
    """

    name_of: Callable[[str], str]
    labels: dict[str, str] = Factory(dict)

    def mrkdwn(self, text: str | None) -> str:
        """The text with its tokens as words, and then its three escapes undone."""
        worded = _TOKEN.sub(lambda token: self._token(token[1], token[2]), text or "")
        return _unescaped(worded)

    def read(self, node: Any) -> Content:
        """A block, an element, or a list of either. One that cannot be read is named."""
        kind = "block"
        if isinstance(node, dict):
            kind = node.get("type", kind)
        return read_part(kind, partial(self._read, node))

    def _token(self, ref: str, label: str | None = None) -> str:
        if not ref.startswith(("@", "#", "!")):
            return content.link(label or "", ref)
        label = label or self.labels.get(ref)
        sign = ref[0]
        id = ref[1:]
        if sign == "!":
            return label or f"@{id}"
        name = label or self.name_of(id)
        if not name:
            return ref
        return f"{sign}{name} ({id})"

    def _read(self, node: Any) -> Content:
        match node:
            case None:
                return Content()
            case str():
                return Content(node)
            case list():
                return combined([self.read(each) for each in node])
            case {"type": "mrkdwn" | "plain_text" | "markdown"}:
                return Content(self._text_object(node))
            case {"type": "raw_text" | "raw_number"}:
                return Content(str(node.get("text", node.get("value", ""))))
            case {"type": "divider"}:
                return Content("---")
            case {"type": "rich_text_section"}:
                return Content(self._inline(node).removesuffix("\n"))
            case {"type": "rich_text_quote"}:
                return Content(content.quotation(self._inline(node)))
            case {"type": "rich_text_preformatted"}:
                return Content(content.code_block(self._inline(node), node.get("language") or ""))
            case {"type": "rich_text_list"}:
                return Content(self._list(node))
            case {"type": "table" | "data_table"}:
                rows = [[self.read(cell).text for cell in row] for row in node["rows"]]
                return Content(lines([self.read(node.get("caption")).text, content.table(rows)]))
            case {"type": "data_visualization"}:
                chart = json.dumps(node["chart"], ensure_ascii=False)
                return Content(f"(Chart: {node.get('title', '')})\n{chart}")
            case {"type": "image"}:
                return self._image(node)
            case {"type": "button" | "workflow_button"}:
                label = content.link(self.read(node["text"]).text, node.get("url") or "")
                return Content(f"(Button: {label})")
        return self._parts(node)

    def _parts(self, node: Json) -> Content:
        """Read any other block by its parts, so a new kind with familiar parts is read too."""
        parts = [self.read(node[field]) for field in _PARTS if field in node]
        for field in ("status", "url", "title_url", "video_url"):
            if node.get(field):
                parts.append(Content(f"({node[field]})"))
        if not parts:
            return Content(content.unreadable(node.get("type", "block")))
        return combined(parts)

    def _text_object(self, node: Json) -> str:
        if node["type"] == "mrkdwn":
            return self.mrkdwn(node["text"])
        return _unescaped(node["text"])

    def _image(self, node: Json) -> Content:
        words = [self.read(node.get("title")).text, node.get("alt_text")]
        label = ", ".join(filter(None, words))
        described = f"(Image: {content.link(label, node.get('image_url') or '')})"
        match node.get("slack_file"):
            case {"url": str(ref)} | {"id": str(ref)}:
                return evolve(content.attached(ref, "image", None), text=described)
        return Content(described)

    def _list(self, node: Json) -> str:
        """Slack sends a nested list as several flat ones, each with its indent and first number."""
        indent = "    " * min(node.get("indent") or 0, MAX_INDENT)
        items = []
        for number, item in enumerate(node["elements"], start=(node.get("offset") or 0) + 1):
            marker = "-"
            if node.get("style") == "ordered":
                marker = f"{number}."
            items.append(content.list_item(indent + marker, self.read(item).text))
        if node.get("border"):
            return content.quotation(lines(items))
        return lines(items)

    def _inline(self, node: Json) -> str:
        return "".join(map(self._styled, node["elements"]))

    def _styled(self, element: Json) -> str:
        """An element between the marks that a person types for its styles."""
        text = self._element(element)
        for style, mark in _MARKS.items():
            if (element.get("style") or {}).get(style):
                text = content.styled(text, mark)
        return text

    def _element(self, element: Json) -> str:
        match element:
            case {"type": "emoji", "name": name, "skin_tone": tone}:
                return f":{name}::skin-tone-{tone}:"
            case {"type": "emoji", "name": name}:
                return f":{name}:"
            case {"type": "broadcast", "range": everyone}:
                return f"@{everyone}"
            case {"type": "channel", "channel_id": channel}:
                return self._token(f"#{channel}")
            case {"user_id": user}:
                return self._token(f"@{user}")
            case {"usergroup_id": group}:
                return self._token(f"!subteam^{group}")
            case {"type": "date", "timestamp": int(timestamp)}:
                return content.link(element.get("fallback") or "", content.instant(timestamp))
            case {"url": str(url)}:
                return content.link(element.get("text") or element.get("label") or "", url)
            case {"text": str(text)} | {"label": str(text)} | {"value": str(text)}:
                return text
        return content.unreadable(element.get("type", "text"))


def _unescaped(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
