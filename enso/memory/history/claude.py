"""The export of the Claude app, in which each conversation is a list of messages."""

import re
from collections.abc import Iterator

from enso.core.loose_json import Record, as_record, as_text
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
    text_blocks,
)

# What stands for a tool's call, and the markup of replies from before there were blocks.
_MARKUP = re.compile(
    r"(?:```\n)?This block is not supported on your current device yet\.(?:\n```)?"
    r"|^<antThinking>.*?(?:</antThinking>|\Z)|</?antArtifact\b[^<>]*>",
    re.DOTALL | re.MULTILINE,
)


def read(file: File) -> Iterator[Transcript | None]:
    for conversation in records.in_array(file):
        if isinstance(conversation.get("chat_messages"), list):
            yield _transcript(conversation)
        else:
            yield None


def _transcript(conversation: Record) -> Transcript:
    """Newer exports list every edit and retry, each with its parent. The last one is followed."""
    messages = [as_record(message) for message in conversation["chat_messages"]]
    by_id = {as_id(message.get("uuid")): message for message in messages}
    parents = {id: as_id(message.get("parent_message_uuid")) for id, message in by_id.items()}
    is_a_tree = any(parent and parent in by_id for parent in parents.values())
    if is_a_tree:
        leaf = as_id(conversation.get("current_leaf_message_uuid"))
        if not leaf or leaf not in by_id:
            leaf = as_id(messages[-1].get("uuid"))
        messages = [by_id[id] for id in branch(_joined(parents), leaf)]
    return Transcript(
        as_id(conversation.get("uuid")),
        [said for said in map(_said, messages) if said],
        as_instant(conversation.get("created_at")),
        title=as_text(conversation.get("name")),
    )


def _joined(parents: dict[str, str]) -> dict[str, str]:
    """A message that names no parent at all follows the one listed before it."""
    joined = {}
    previous = ""
    for id, parent in parents.items():
        joined[id] = parent or previous
        previous = id
    return joined


def _said(message: Record) -> Said | None:
    # `text` also holds the thinking and a placeholder for each tool, so the blocks come first.
    if message.get("content"):
        text = paragraphs(text_blocks(message["content"]))
    else:
        text = as_text(message.get("text"))
    id = as_id(message.get("uuid"))
    at = as_instant(message.get("created_at"))
    match message.get("sender"):
        case "human" | "user":
            return Said(id, "user", OWNER, at, text or as_text(message.get("text")))
        case "assistant":
            return Said(id, "assistant", "Claude", at, _MARKUP.sub("", text).strip())
    return None
