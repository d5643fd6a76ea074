"""Claude Code's session files: JSON Lines in which each record names the one before it."""

import re
from collections.abc import Iterator

from attrs import frozen

from enso.core.loose_json import Record, as_record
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

_NOT_SAID = ("isMeta", "isCompactSummary", "isApiErrorMessage", "isVisibleInTranscriptOnly")
# What the CLI itself writes into the user's messages.
_INSERTED = re.compile(
    r"^[ \t]*<(system-reminder|task-notification|command-message|user-prompt-submit-hook"
    r"|local-command-\w+|bash-\w+|ide_\w+)>.*?(?:(</\1>)|\Z)",
    re.DOTALL | re.MULTILINE,
)
_COMMAND = re.compile(
    r"<command-name>([^<]*)</command-name>\s*(?:<command-args>(.*)</command-args>)?", re.DOTALL
)
_INTERRUPTED = "[Request interrupted by user"
# Each prompt that Enso writes has such a heading.
_FROM_ENSO = re.compile(r"^\[[^\]\n]{1,200} — [^\]\n]{0,40}\bby Enso\b", re.MULTILINE)


@frozen
class _Step:
    parent: str
    said: Said | None
    request: str  # The id of the user's message that this is, or that it follows from.


def read(file: File) -> Iterator[Transcript | None]:
    steps: dict[str, _Step] = {}
    session = ""
    is_a_session = False
    with file.open() as stream:
        for record in records.in_lines(stream, file):
            file.done = stream.tell()
            if record.get("type") in ("user", "assistant") and "message" in record:
                is_a_session = True
                session = as_id(record.get("sessionId")) or session
            if not record.get("isSidechain"):  # A subagent's work is tool traffic.
                _add(steps, record)
    if not is_a_session:
        return
    said = list(_not_rewound(steps))
    if any(each.role == "user" and _FROM_ENSO.search(each.text) for each in said):
        # Importing these would undo forgetting, and carry one workspace's words into another.
        yield Transcript(session, left_out="that Enso itself ran")
    else:
        yield Transcript(session or file.basename.removesuffix(".jsonl"), said)


def _add(steps: dict[str, _Step], record: Record) -> None:
    id = as_id(record.get("uuid"))
    said = _said(id, record)
    if id in steps or not (id or said):
        return
    id = id or f"step {len(steps)}"
    parent = as_id(record.get("parentUuid") or record.get("logicalParentUuid"))
    if parent not in steps:  # A compaction or a lost line must not cut off what came before.
        parent = next(reversed(steps), "")
    if said and said.role == "user":
        request = id
    elif parent:
        request = steps[parent].request
    else:
        request = ""
    steps[id] = _Step(parent, said, request)


def _not_rewound(steps: dict[str, _Step]) -> Iterator[Said]:
    """Yield the requests that lead to the last message, each with all that answered it.

    The tree also forks where tools ran side by side, so one branch alone would miss some replies.
    """
    last = next((id for id, step in reversed(steps.items()) if step.said), "")
    parents = {id: step.parent for id, step in steps.items()}
    kept = {"", *branch(parents, last)}
    for step in steps.values():
        if step.said and step.request in kept:
            yield step.said


def _said(id: str, record: Record) -> Said | None:
    if any(record.get(flag) for flag in _NOT_SAID):
        return None
    at = as_instant(record.get("timestamp"))
    message = as_record(record.get("message"))
    attachment = as_record(record.get("attachment"))
    if record.get("type") == "assistant" and message.get("model") != "<synthetic>":
        said = Said(id, "assistant", "Claude", at, paragraphs(text_blocks(message.get("content"))))
    elif record.get("type") == "user" and "toolUseResult" not in record:
        said = Said(id, "user", OWNER, at, _typed(message.get("content")))
    elif attachment.get("type") == "queued_command":  # It was typed while the agent worked.
        said = Said(id, "user", OWNER, at, _typed(attachment.get("prompt")))
    else:
        return None
    return said if said.text else None


def _typed(content: object) -> str:
    """Return what the person typed. A slash command counts only if words came with it."""
    text = paragraphs([_INSERTED.sub(_unless_unclosed, block) for block in text_blocks(content)])
    if text.startswith(_INTERRUPTED):
        return ""
    command = _COMMAND.fullmatch(text)
    if command is None:
        return text
    name, words = command.groups("")
    if not words.strip():
        return ""
    return f"{name} {words.strip()}"


def _unless_unclosed(inserted: re.Match[str]) -> str:
    return "" if inserted[2] else inserted[0]
