"""An export as a whole: which of its files to read, and their messages as memory stores them."""

import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from datetime import datetime
from pathlib import Path

from attrs import Factory, define, frozen

from enso.core.errors import MAX_INPUT, EnsoError
from enso.core.files import sha256
from enso.core.redact import hide_secrets
from enso.core.text import count, one_line
from enso.core.times import to_ms
from enso.memory.history import chatgpt, claude, claude_code, openclaw
from enso.memory.history.files import File, naming_damage, opened
from enso.memory.history.model import Said, Transcript
from enso.memory.model import NewMessage

# A longer text is stored in parts, each of which `enso memory export` can write and read back.
PART = MAX_INPUT // 4
MAX_ID = 200
MAX_FILES_NAMED = 10
# A file is given up on when it starts with this many records of some other kind.
_MOST_STRANGERS = 20
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONVERSATIONS = re.compile(r"(?i).*conversations(?:[-_ ]?\(?\d+\)?)?\.jsonl?")


@frozen
class Format:
    """`read` yields a file's conversations, and None for each record that is not one."""

    read: Callable[[File], Iterator[Transcript | None]]
    file_names: re.Pattern[str]
    telltale: re.Pattern[bytes]  # Found near the start of such a file.
    title: str
    expected: str


FORMATS = {
    "chatgpt": Format(
        chatgpt.read,
        _CONVERSATIONS,
        re.compile(rb'"mapping":'),
        "a ChatGPT export",
        "the zip as downloaded, its folder, or its conversations.json, which is a list of "
        "conversations that each have a `mapping`",
    ),
    "claude": Format(
        claude.read,
        _CONVERSATIONS,
        re.compile(rb'"chat_messages":'),
        "a Claude export",
        "the zip as downloaded, its folder, or its conversations.json, which is a list of "
        "conversations that each have `chat_messages`",
    ),
    "claude-code": Format(
        claude_code.read,
        re.compile(r"(?i).*\.jsonl"),
        re.compile(rb'"parentUuid":'),
        "Claude Code history",
        "~/.claude/projects, a folder or zip of it, or one session's .jsonl file",
    ),
    "openclaw": Format(
        openclaw.read,
        re.compile(r"(?i)(?!.*\.(trajectory|lock)\b).*\.jsonl(\..+)?|openclaw-agent\.sqlite"),
        re.compile(rb'"type": ?"session"|TABLE .{0,20}transcript_events'),
        "OpenClaw history",
        "~/.openclaw, an archive of it, an agent's openclaw-agent.sqlite, or one session's "
        ".jsonl file",
    ),
}


@define
class Export:
    """One reading of an export. `done` and `total` are in bytes."""

    path: Path
    source: str
    workspace: str
    may_be_empty: bool = False  # Something other than conversations has been found in it.
    done: int = 0
    total: int = 0
    conversations: dict[str, str] = Factory(dict)  # The title of each, which may be empty.
    _left_out: Counter[tuple[str, str]] = Factory(Counter)  # By what it is, and the reason.
    _faults: list[str] = Factory(list)

    def read(self) -> Generator[list[NewMessage]]:
        """Yield each conversation's messages. This blocks, and raises if the export is wrong."""
        is_recognised = False
        with opened(self.path, FORMATS[self.source].file_names) as files:
            self.total = sum(file.size for file in files)
            for file in files:
                before = self.done
                for transcript in self._transcripts(file):
                    is_recognised = True
                    self.done = before + min(file.done, file.size)
                    yield list(self._messages(transcript))
                self.done = before + file.size
                yield []  # The caller can stop, or show progress, among files that hold nothing.
        if not is_recognised and not self.may_be_empty:
            raise self._wrong_file()

    @property
    def warnings(self) -> list[str]:
        lines = [
            f"Left out {count(number, noun)} {reason}."
            for (noun, reason), number in self._left_out.items()
        ]
        lines += self._faults[:MAX_FILES_NAMED]
        if len(self._faults) > MAX_FILES_NAMED:
            lines.append(f"There are {len(self._faults) - MAX_FILES_NAMED:,} more such faults.")
        return lines

    def _transcripts(self, file: File) -> Iterator[Transcript]:
        found = 0
        strangers = 0
        with naming_damage(file.name):
            for transcript in FORMATS[self.source].read(file):
                if transcript:
                    found += 1
                    yield transcript
                    continue
                strangers += 1
                if strangers == _MOST_STRANGERS and not found:
                    self._faults.append(f"Left out {_label(file.name)}, which is of another kind.")
                    return
        if strangers:
            file.faults["without messages"] = strangers
        for fault, number in file.faults.items():
            records = count(number, "record")
            self._faults.append(f"Left out {records} of {_label(file.name)}: {fault}.")

    def _messages(self, transcript: Transcript) -> Iterator[NewMessage]:
        if transcript.left_out:
            self._left_out["conversation", transcript.left_out] += 1
            return
        spoken = [said for said in transcript.said if said.text.strip()]
        # A message without a time of its own takes that of the one before it.
        at = transcript.began or next((said.at for said in spoken if said.at), None)
        name = transcript.id
        title = _label(hide_secrets(transcript.title))
        for said in spoken:
            at = said.at or at
            if at is None:
                self._left_out["message", "without any date"] += 1
                continue
            text = hide_secrets(_SURROGATE.sub("\ufffd", said.text))
            name = name or _fingerprint(said, at, text)
            conversation = f"{self.source}:{_label(name)}"
            self.conversations[conversation] = title
            id = _label(said.id) or _fingerprint(said, at, text)
            for number, start in enumerate(range(0, len(text), PART)):
                yield NewMessage(
                    workspace=self.workspace,
                    conversation=conversation,
                    external_id=f"{id}:{number}" if number else id,
                    transport=self.source,
                    channel="",
                    sender=_label(said.sender),
                    role=said.role,
                    at=at,
                    text=text[start : start + PART],
                )

    def _wrong_file(self) -> EnsoError:
        wanted = FORMATS[self.source]
        likely = self._likely_source()
        hint = ""
        if likely:
            hint = f"It looks like {FORMATS[likely].title}: try --from {likely}"
        return EnsoError(
            f"Found no conversations in {_label(self.path.name)}. "
            f"Expected {wanted.title}: {wanted.expected}.",
            hint=hint,
        )

    def _likely_source(self) -> str | None:
        for source, other in FORMATS.items():
            if source == self.source:
                continue
            with opened(self.path, other.file_names) as files:
                for file in files[:3]:
                    with naming_damage(file.name), file.open() as stream:
                        if other.telltale.search(stream.read(MAX_INPUT)):
                            return source
        return None


def _label(text: str) -> str:
    return one_line(_SURROGATE.sub("\ufffd", text), MAX_ID)


def _fingerprint(said: Said, at: datetime, text: str) -> str:
    """Stands in for an id that the export lacks, and is the same on every reading."""
    return sha256(f"{to_ms(at)} {said.role} {text}")[:16]
