"""OpenClaw's sessions: a header, then events that each name the one before."""

import re
from collections.abc import Iterable, Iterator

from attrs import frozen

from enso.core.loose_json import Record, as_record
from enso.memory.history import openclaw_storage, openclaw_wrapping
from enso.memory.history.files import File
from enso.memory.history.model import (
    Said,
    Transcript,
    as_id,
    as_instant,
    branch,
    paragraphs,
    text_blocks,
)

_SILENT = ("NO_REPLY", "HEARTBEAT_OK", "ANNOUNCE_SKIP", "REPLY_SKIP")
_DIRECTIVE = re.compile(
    r"\[\[ ?(?:reply_to_current|reply_to:[^\]\n]{0,100}|audio_as_voice) ?\]\]|</?final>"
    r"|^MEDIA:[^\n]*",
    re.MULTILINE,
)
_THINKING = re.compile(r"\A\s*<(think|thinking|thought|antthinking)>.*?</\1>", re.DOTALL)
_GATEWAYS_MODELS = ("gateway-injected", "delivery-mirror")


@frozen
class _Step:
    parent: str
    said: list[Said]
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
        if not step.is_automatic:
            said += [each for each in step.said if not _is_echo(each, said)]
    return Transcript(session, said, began)


def _add(steps: dict[str, _Step], event: Record) -> str:
    """Add an event to the tree, and return its key there."""
    id = as_id(event.get("id"))
    key = id or f"step {len(steps)}"
    if key in steps:
        return key
    parent = as_id(event.get("parentId"))
    message = as_record(event.get("message"))
    # The first version of the format had no tree, and what the gateway adds abandons nothing.
    if parent not in steps or message.get("model") in _GATEWAYS_MODELS:
        parent = next(reversed(steps), "")
    is_automatic = bool(parent) and steps[parent].is_automatic
    at = as_instant(event.get("timestamp")) or as_instant(message.get("timestamp"))
    text = paragraphs(text_blocks(message.get("content")))
    said = []
    if message.get("role") == "user":
        for number, (sender, words) in enumerate(openclaw_wrapping.written_by_people(text)):
            own_id = f"{id}#{number}" if id and number else id
            said.append(Said(own_id, "user", sender, at, words))
        origin = as_record(message.get("provenance")).get("kind")
        is_automatic = not said or origin in ("inter_session", "internal_system")
    elif message.get("role") == "assistant" and message.get("model") != "gateway-injected":
        text = _DIRECTIVE.sub("", _THINKING.sub("", text)).strip()
        if text and text not in _SILENT:
            said.append(Said(id, "assistant", "OpenClaw", at, text))
    steps[key] = _Step(parent, said, is_automatic)
    return key


def _is_echo(said: Said, before: list[Said]) -> bool:
    """The gateway logs a reply a second time when it has delivered it."""
    if not before or said.role != "assistant":
        return False
    return (before[-1].role, before[-1].text) == (said.role, said.text)
