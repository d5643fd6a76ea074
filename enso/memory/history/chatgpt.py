"""ChatGPT's export, in which each conversation is a tree of messages."""

import re
from collections.abc import Iterator

from enso.core.loose_json import Record, as_list, as_record, as_text
from enso.memory.history import records
from enso.memory.history.files import File
from enso.memory.history.model import (
    OWNER,
    Said,
    Transcript,
    as_id,
    as_instant,
    branch,
    paragraphs,
)

# The app draws citations and names from markers in private-use characters. Older citations are
# in lenticular brackets with a dagger, or are directives.
_NAME = re.compile('\ue200entity\ue202\\["[^"]{0,100}", ?"([^"]{1,300})"[^\ue200\ue201]*\ue201')
_MARKER = re.compile(
    "\ue200[^\ue200\ue201]*\ue201|[\ue203-\ue206]|【[\\d:]+†[^【】]*】"
    r"|::?contentReference\[oaicite:\d+\]\{index=\d+\}"
)
_DRAFT = re.compile(r"^:::writing\{[^\n]*\n(.*?)(?:^:::$|\Z)", re.DOTALL | re.MULTILINE)


def read(file: File) -> Iterator[Transcript | None]:
    for conversation in records.in_array(file):
        if isinstance(conversation.get("mapping"), dict):
            yield _transcript(conversation)
        else:
            yield None


def _transcript(conversation: Record) -> Transcript:
    nodes = {id: as_record(node) for id, node in conversation["mapping"].items()}
    parents = {id: as_id(node.get("parent")) for id, node in nodes.items()}
    leaf = as_id(conversation.get("current_node"))
    if leaf not in nodes:
        leaf = _newest_leaf(nodes, parents)
    shown = (_said(id, as_record(nodes[id].get("message"))) for id in branch(parents, leaf))
    return Transcript(
        as_id(conversation.get("conversation_id") or conversation.get("id")),
        [said for said in shown if said],
        as_instant(conversation.get("create_time")),
        title=as_text(conversation.get("title")),
    )


def _newest_leaf(nodes: dict[str, Record], parents: dict[str, str]) -> str:
    def written(id: str) -> float:
        at = as_instant(as_record(nodes[id].get("message")).get("create_time"))
        return at.timestamp() if at else 0

    inner = set(parents.values())
    leaves = [id for id in reversed(nodes) if id not in inner]
    return max(leaves, key=written, default="")


def _said(id: str, message: Record) -> Said | None:
    """Return a message if the app showed it as part of the conversation."""
    content = as_record(message.get("content"))
    metadata = as_record(message.get("metadata"))
    is_for_a_tool = message.get("recipient") not in (None, "all")
    is_thinking = message.get("channel") == "analysis" or metadata.get(
        "is_thinking_preamble_message"
    )
    is_hidden = metadata.get("is_visually_hidden_from_conversation")
    if is_for_a_tool or is_thinking or is_hidden:
        return None
    if content.get("content_type") not in (None, "text", "multimodal_text"):
        return None
    text = paragraphs([_words(part) for part in as_list(content.get("parts"))])
    at = as_instant(message.get("create_time"))
    match as_record(message.get("author")).get("role"):
        case "user":
            return Said(id, "user", OWNER, at, text)
        case "assistant":
            # An interactive reply's parts are a widget's code, and its words are kept beside it.
            words = as_text(as_record(metadata.get("model_dil_v2")).get("fallbackMarkdown"))
            return Said(id, "assistant", "ChatGPT", at, _without_markup(words or text))
    return None


def _without_markup(reply: str) -> str:
    reply = _NAME.sub(r"\1", reply)
    reply = _DRAFT.sub(r"\1", reply)
    return _MARKER.sub("", reply).strip()


def _words(part: object) -> str:
    """A part is text, or an object such as an image, a quoted page or the words of speech."""
    if as_record(part).get("content_type") == "audio_transcription":
        return as_text(as_record(part).get("text"))
    return as_text(part)
