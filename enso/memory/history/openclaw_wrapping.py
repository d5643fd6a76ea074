"""Finding people's words in the prompts that OpenClaw's gateway builds around them."""

import re
from collections.abc import Iterator

from enso.memory.history.model import OWNER, paragraphs

_QUEUE = re.compile(r"\[Queued messages while agent was busy\]\n")
_QUEUED = re.compile(r"^---\nQueued #\d+(?: \(from ([^\n]{1,100})\))?$", re.MULTILINE)
_HEADING = r"[^\n\[]{1,100}(?:\(untrusted[^\n)]{0,100}\):|⟦openclaw:ctx⟧)"
_EVENT = r"System(?: \(untrusted\))?: "
# The gateway describes the chat right before the message, so all before that is its own.
_DESCRIPTION = re.compile(r"^(?:Conversation info|Sender)\b[^\n]{0,40}\n```json$", re.MULTILINE)
_OPEN_ENDED = re.compile(rf"\s*(?:{_EVENT}\[|\[Thread (?:history|starter) - for context\])")
_BEFORE = (
    rf"{_HEADING}\s*```json\n(?P<json>.*?)\n```",
    r"[^\n]{1,100}⟦openclaw:ctx⟧\n.*?(?:\n\n|\Z)",
    r"<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>.*?<<<END_OPENCLAW_INTERNAL_CONTEXT>>>",
    r"(?:(?:Context|Untrusted context \([^\n]*):\n)?"
    r"<(?P<tag>relevant[-_]memories|active_memory_plugin)>.*?</(?P=tag)>",
    r"\[Chat messages since your last reply.*?\[Current message - respond to this\]",
    r"\[Thread (?:history|starter) - for context\].*\n\n",
    r"\[Startup context loaded by runtime\].*\nEND_QUOTED_NOTES",
    rf"{_EVENT}\[[^\n]*(?:\n{_EVENT}[^\n]*)*",
    r"(?:\[media attached[ :]|To send an image back, prefer |Note: The previous agent run was "
    r"|Delivery: (?:to send a message|Final assistant text|No visible reply))[^\n]*",
    r"\[User sent media without caption\]|<media:\w+>(?: \(\d+ \w+\))?",
    r"(?:\[(?:Audio|Image|Video)\]\n)?User text:\n",
    r"\[(?P<envelope>[A-Z][^\]\n]{0,300}\d{4}-\d\d-\d\d[ T]\d\d:\d\d[^\]\n]{0,40})\]",
)
_WRAPPING = re.compile(rf"\s*(?:{'|'.join(_BEFORE)})", re.DOTALL)
_TRAILER = re.compile(
    r"^(?:Untrusted context \(metadata|Context: ⟦openclaw:ctx⟧|\[Bootstrap truncation warning\]"
    r"|<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>|<file name=\"[^\n\"]*\" mime=).*"
    r"|^\[message_id: [^\]\n]*\]$",
    re.DOTALL | re.MULTILINE,
)
# A model's description of a picture is nobody's words, but a voice note's transcript is.
_MEDIA = re.compile(r"^\[(?:Audio|Image|Video)(?: \d+/\d+)?\]$", re.MULTILINE)
_MEDIA_LABEL = re.compile(r"^(?:Transcript:\n|Description:\n.*)", re.DOTALL | re.MULTILINE)
_CONTEXT_SENDER = re.compile(r'"(?:name|sender)": ?"([^"\\]{1,100})"')
_ENVELOPE_SENDER = re.compile(r"\w+ (?!\d{4}-)(.+?) (?:\(|id:|\+\d+[smhd] |(?:\w{3} )?\d{4}-)")
# A group's envelope names the group, and the sender follows it.
_GROUP = re.compile(r" #\S| id:-|@g\.us")
_GROUP_SENDER = re.compile(r" ([^\n:(]{1,100}?)(?: \([^\n)]{1,100}\))?: ")
_AUTOMATIC = (
    "[cron:",
    "[System]",
    "[System Message]",
    "[Subagent Context]",
    "[Inter-session message]",
    "[OpenClaw heartbeat poll]",
    "[Queued announce messages",
    "Read HEARTBEAT.md",
    "A new session was started via /new",
    'A background task "',
    "A scheduled reminder has been triggered",
    "A scheduled cron event was triggered",
    "An async command you ran earlier",
    "An async command completion event",
    "Pre-compaction memory flush",
)
# A heartbeat's prompt can be set to anything, but the gateway adds the time to it.
_TIME = re.compile(r"\nCurrent time: \w+day, [^\n]*(?:\nReference UTC: [^\n]*)?\Z")


def written_by_people(prompt: str) -> Iterator[tuple[str, str]]:
    """Yield the sender and the words of each message. The gateway's own prompts hold none."""
    if _QUEUE.search(prompt) and _QUEUED.search(prompt):
        _, *pieces = _QUEUED.split(prompt)
    else:
        pieces = [OWNER, prompt]
    for named, wrapped in zip(pieces[::2], pieces[1::2], strict=True):
        sender, words = _unwrapped(wrapped, named or OWNER)
        if not words.startswith(_AUTOMATIC) and not _TIME.search(words):
            yield sender, words


def _unwrapped(text: str, sender: str) -> tuple[str, str]:
    """Return who wrote a message, as far as its wrapping says, and their own words."""
    described = _DESCRIPTION.search(text)
    start = 0
    while True:
        if described and start < described.start() and _OPEN_ENDED.match(text, start):
            start = described.start()
        wrapping = _WRAPPING.match(text, start)
        if not wrapping:
            break
        start = wrapping.end()
        named = None
        if wrapping["json"] and _DESCRIPTION.match(wrapping[0].lstrip()):
            named = _CONTEXT_SENDER.search(wrapping["json"])
        elif wrapping["envelope"] and _GROUP.search(wrapping["envelope"]):
            named = _GROUP_SENDER.match(text, start)
            start = named.end() if named else start
        elif wrapping["envelope"]:
            named = _ENVELOPE_SENDER.match(wrapping["envelope"])
        if named:
            sender = named[1]
    words = _TRAILER.sub("", text[start:])
    if _MEDIA.search(text):
        words = paragraphs([_MEDIA_LABEL.sub("", section) for section in _MEDIA.split(words)])
    return sender, words.strip()
