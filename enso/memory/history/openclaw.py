"""OpenClaw's sessions: a header, then events that each name the one before."""

import re
from collections.abc import Iterable, Iterator

from attrs import frozen

from enso.core.loose_json import Record, as_record, as_text
from enso.memory.history import openclaw_storage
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

# What the gateway puts in front of a person's words: blocks of context, events, and an envelope.
_CONTEXT = (
    r"[^\n\[]{1,100}(?:\(untrusted[^\n)]{0,100}\):|⟦openclaw:ctx⟧)\s*```json\n(?P<json>.*?)\n```"
    r"|<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>.*?<<<END_OPENCLAW_INTERNAL_CONTEXT>>>"
    r"|<(?P<tag>relevant[-_]memories|active_memory_plugin)>.*?</(?P=tag)>"
    r"|\[Chat messages since your last reply.*?\[Current message - respond to this\]"
    r"|System(?: \(untrusted\))?: \[[^\n]*"
    r"|\[(?P<envelope>[A-Z][^\]\n]{0,300}\d{4}-\d\d-\d\d[ T]\d\d:\d\d[^\]\n]{0,40})\]"
)
_WRAPPING = re.compile(rf"\s*(?:{_CONTEXT})", re.DOTALL)
_TRAILER = re.compile(r"\n\[message_id: [^\]\n]*\]$|\nUntrusted context \(metadata.*", re.DOTALL)
_ENVELOPE_SENDER = re.compile(r"\w+ (?!\d{4}-)(.+?) (?:\(|id:|\+\d+[smhd] |(?:\w{3} )?\d{4}-)")
_CONTEXT_SENDER = re.compile(r'"(?:name|sender)": ?"([^"\\]{1,100})"')
_AUTOMATIC = (
    "[cron:",
    "[System]",
    "[System Message]",
    "[Subagent Context]",
    "[OpenClaw heartbeat poll]",
    "Read HEARTBEAT.md",
    "A new session was started via /new",
    "Pre-compaction memory flush",
)
_SILENT = ("NO_REPLY", "HEARTBEAT_OK", "ANNOUNCE_SKIP", "REPLY_SKIP")
_DIRECTIVE = re.compile(
    r"\[\[ ?(?:reply_to_current|reply_to:[^\]\n]{0,100}|audio_as_voice) ?\]\]|</?final>"
)
_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)


@frozen
class _Step:
    parent: str
    said: Said | None
    is_automatic: bool  # It is a heartbeat's or a schedule's prompt, or follows from one.


def read(file: File) -> Iterator[Transcript | None]:
    for name, events in openclaw_storage.sessions(file):
        transcript = _transcript(name, events)
        if transcript:
            yield transcript


def _transcript(session: str, events: Iterable[Record]) -> Transcript | None:
    steps: dict[str, _Step] = {}
    last = ""
    began = None
    is_a_session = False
    for event in events:
        if event.get("type") == "session":
            is_a_session = True
            session = as_id(event.get("id")) or session
            began = as_instant(event.get("timestamp"))
        elif event.get("type") == "message" and "message" in event:
            is_a_session = True
            last = _add(steps, event)
        elif event.get("id"):
            _add(steps, event)
    if not is_a_session:
        return None
    parents = {id: step.parent for id, step in steps.items()}
    said: list[Said] = []
    for id in branch(parents, last):
        step = steps[id]
        if step.said and not step.is_automatic and not _is_echo(step.said, said):
            said.append(step.said)
    return Transcript(session, said, began)


def _add(steps: dict[str, _Step], event: Record) -> str:
    """Add an event to the tree, and return its key there."""
    id = as_id(event.get("id"))
    key = id or f"step {len(steps)}"
    if key in steps:
        return key
    parent = as_id(event.get("parentId"))
    if parent not in steps:  # The first version of the format had no tree.
        parent = next(reversed(steps), "")
    is_automatic = bool(parent) and steps[parent].is_automatic
    message = as_record(event.get("message"))
    at = as_instant(event.get("timestamp")) or as_instant(message.get("timestamp"))
    text = paragraphs(text_blocks(message.get("content")))
    said = None
    if message.get("role") == "user":
        sender, text = _unwrapped(text)
        origin = as_record(message.get("provenance")).get("kind")
        is_automatic = text.startswith(_AUTOMATIC) or origin in ("inter_session", "internal_system")
        said = Said(id, "user", sender, at, text)
    elif message.get("role") == "assistant" and message.get("model") != "gateway-injected":
        text = _DIRECTIVE.sub("", _THINKING.sub("", text)).strip()
        if text and text not in _SILENT:
            said = Said(id, "assistant", "OpenClaw", at, text)
    steps[key] = _Step(parent, said, is_automatic)
    return key


def _is_echo(said: Said, before: list[Said]) -> bool:
    """The gateway logs a reply a second time when it has delivered it."""
    if not before or said.role != "assistant":
        return False
    return (before[-1].role, before[-1].text) == (said.role, said.text)


def _unwrapped(text: str) -> tuple[str, str]:
    """Return who wrote a message, as far as its wrapping says, and their own words."""
    sender = OWNER
    start = 0
    while wrapping := _WRAPPING.match(text, start):
        start = wrapping.end()
        if wrapping[0].lstrip().startswith(("Sender", "Conversation info")):
            named = _CONTEXT_SENDER.search(as_text(wrapping["json"]))
        else:
            named = _ENVELOPE_SENDER.match(as_text(wrapping["envelope"]))
        if named:
            sender = named[1]
    return sender, _TRAILER.sub("", text[start:]).strip()
