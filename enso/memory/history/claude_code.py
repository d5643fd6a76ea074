"""Claude Code's session files: JSON Lines in which each record names the one before it."""

import re
from collections.abc import Iterator

from attrs import frozen

from enso.core.loose_json import Record, as_list, as_record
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
# The CLI writes in the user's name too. Older versions do not mark that, so its shape has to tell.
_WHOLLY_THE_CLIS = re.compile(
    r"\s*(?:<(?:task-notification|tick|(?:teammate|agent|cross-session)-message)[ >]"
    r"|\[Request interrupted by user|\[Image: |Stop hook feedback:|Base directory for this skill:"
    r"|Another Claude session sent a message|Caveat: The messages below were generated"
    r"|This session is being continued from a previous conversation)"
)
# It reaches to the last closing tag, since a command may itself print one.
_OUTPUT = re.compile(r"\A\s*<(bash|local-command)-[\w-]+>.*</\1-[\w-]+>", re.DOTALL)
_INSERTED = re.compile(
    r"(?:^|(?<=>))[ \t]*<(system-reminder|task-notification|command-message"
    r"|user-prompt-submit-hook|local-command-\w+|bash-[\w-]+|ide_\w+)>.*?(?:(</\1>)|\Z)",
    re.DOTALL | re.MULTILINE,
)
_AROUND_OWN_WORDS = re.compile(r'</?(?:user-memory-input|pasted_content)(?: id="[^"<>]*")?>')
_COMMAND = re.compile(
    r"<command-name>([^<]*)</command-name>\s*(?:<command-args>(.*)</command-args>)?", re.DOTALL
)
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
    is_a_prompt = record.get("type") == "user" or _queued(record)
    is_the_clis = is_a_prompt and not said and not record.get("isMeta")
    # Only a person rewinds. A compaction, a lost line or late output cuts off nothing before it.
    if parent not in steps or is_the_clis:
        parent = next(reversed(steps), "")
    if said and said.role == "user":
        request = id
    elif parent:
        request = steps[parent].request
    else:
        request = ""
    steps[id] = _Step(parent, said, request)


def _not_rewound(steps: dict[str, _Step]) -> Iterator[Said]:
    """Yield the requests that lead to the last message or reply, each with all that answered it.

    The tree also forks where tools ran side by side, so one branch alone would miss some replies.
    """
    parents = {id: step.parent for id, step in steps.items()}
    last = ""
    last_reply = ""
    for id, step in steps.items():
        if step.said:
            last = id
            if step.said.role == "assistant":
                last_reply = id
    kept = {"", *branch(parents, last), *branch(parents, last_reply)}
    for step in steps.values():
        if step.said and step.request in kept:
            yield step.said


def _said(id: str, record: Record) -> Said | None:
    if any(record.get(flag) for flag in _NOT_SAID):
        return None
    at = as_instant(record.get("timestamp"))
    message = as_record(record.get("message"))
    queued = _queued(record)
    if record.get("type") == "assistant" and message.get("model") != "<synthetic>":
        said = Said(id, "assistant", "Claude", at, paragraphs(text_blocks(message.get("content"))))
    elif record.get("type") == "user" and _may_be_typed(record):
        said = Said(id, "user", OWNER, at, _typed(message.get("content")))
    elif queued and _may_be_typed(queued):
        said = Said(id, "user", OWNER, at, _typed(queued.get("prompt")))
    else:
        return None
    return said if said.text else None


def _queued(record: Record) -> Record:
    """Return the prompt that arrived while the agent worked, if this record is of one."""
    attachment = as_record(record.get("attachment"))
    return attachment if attachment.get("type") == "queued_command" else {}


def _may_be_typed(prompt: Record) -> bool:
    """Whether nothing marks the prompt as that of a tool, a schedule or another agent."""
    blocks = as_list(as_record(prompt.get("message")).get("content"))
    if any(as_record(block).get("type") == "tool_result" for block in blocks):
        return False
    if "toolUseResult" in prompt or prompt.get("isMeta") or prompt.get("promptSource") == "system":
        return False
    origin = as_record(prompt.get("origin")).get("kind")
    return origin in (None, "human") and prompt.get("commandMode") in (None, "prompt")


def _typed(content: object) -> str:
    """Return what the person typed. A slash command counts only if words came with it."""
    text = paragraphs([_own_words(block) for block in text_blocks(content)])
    command = _COMMAND.fullmatch(text)
    if command is None:
        return text
    name, words = command.groups("")
    if not words.strip():
        return ""
    return f"{name} {words.strip()}"


def _own_words(block: str) -> str:
    if _WHOLLY_THE_CLIS.match(block):
        return ""
    block = _OUTPUT.sub("", block)
    block = _INSERTED.sub(_unless_unclosed, block)
    return _AROUND_OWN_WORDS.sub("", block)


def _unless_unclosed(inserted: re.Match[str]) -> str:
    return "" if inserted[2] else inserted[0]
