"""What memory holds, and who may see which part of it."""

from datetime import datetime
from typing import Generic, Literal, TypeVar

from attrs import Factory, evolve, frozen

from enso.config.model import Config
from enso.core.place import Origin

T = TypeVar("T")
Kind = Literal["messages", "episodes", "notes"]
Role = Literal["user", "assistant"]
ASSISTANT = "Enso"


@frozen
class NewMessage:
    """A message that has yet to be stored in memory."""

    workspace: str
    conversation: str
    external_id: str
    transport: str
    channel: str
    sender: str
    role: Role
    at: datetime
    text: str


@frozen
class Message(NewMessage):
    id: int


@frozen
class Summary:
    """An episode or a note."""

    id: int
    kind: Literal["episode", "note"]
    workspace: str
    name: str | None  # What a note's agent calls it.
    revision: int
    at: datetime
    topic: str
    summary: str
    source_messages: list[int]
    pinned: bool = False
    cues: list[str] = Factory(list)  # Searched, but never shown.

    @property
    def ref(self) -> str:
        return f"{self.kind[0].upper()}{self.id}"


@frozen
class ImportedNote:
    """A part of a file in which another assistant kept its notes."""

    file: str
    topic: str
    text: str
    pinned: bool


@frozen
class Conversation:
    conversation: str
    workspace: str
    messages: int
    last_at: datetime


@frozen
class Page(Generic[T]):
    items: list[T]
    next_cursor: int | None


@frozen
class Reader:
    """The workspace on whose behalf memory is read. With none it is the operator, who sees all."""

    workspace: str | None = None
    lenders: list[str] = Factory(list)
    group: str | None = None  # A group chat, if it may see only what was said there.

    @classmethod
    def of(cls, workspace: str, config: Config, origin: Origin | None = None) -> "Reader":
        """With `origin`, it reads for the people who can see what is said there."""
        group = origin.place.chat if origin and not origin.is_direct else None
        return cls(workspace, config.workspace(workspace).memory_from, group)

    @property
    def visible(self) -> list[str] | None:
        """The workspaces whose messages it sees. What was lent to a lender is left out."""
        if self.workspace is None:
            return None
        return sorted({self.workspace, *self.lenders})

    def owns(self, workspace: str) -> bool:
        return self.workspace in (None, workspace)


OPERATOR = Reader()


@frozen
class Scope:
    """A reader, and the filters it chose. Instants are Unix ms; `until` is exclusive."""

    reader: Reader = OPERATOR
    workspace: str | None = None
    conversation: str | None = None
    transport: str | None = None
    channel: str | None = None
    since: int | None = None
    until: int | None = None

    @property
    def workspaces(self) -> list[str] | None:
        """The workspaces that are both visible and asked for, or None for all of them."""
        visible = self.reader.visible
        if self.workspace is None:
            return visible
        if visible is None or self.workspace in visible:
            return [self.workspace]
        return []

    def during(self, since: int, until: int) -> "Scope":
        """The part of this scope that lies in a period."""
        if self.since is not None:
            since = max(since, self.since)
        if self.until is not None:
            until = min(until, self.until)
        return evolve(self, since=since, until=until)


@frozen
class Ranking:
    """A search's best results, best first, as they stood when `newest` was the last id."""

    kind: Kind
    newest: int
    ids: list[int]
