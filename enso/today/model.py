"""What the day's overview is made of."""

import shlex
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from attrs import Factory, frozen

from enso.agenda.model import Agenda
from enso.transports.base import Health
from enso.usage.model import UsageTotal

Kind = Literal[
    "task", "job", "beat", "reminder", "chat", "background",
    "message", "question", "draft", "platform", "inbox", "budget",
]  # fmt: skip


@frozen
class View:
    """What the reader's process knows of the service, and which words the reader may have."""

    has_service: bool
    platforms: Mapping[str, Health]  # Empty unless the service is one that receives from them.
    # Only the owner, and not an agent or a group, gets the words of drafts and background work.
    is_private: bool = False
    quotes_chats: bool = False  # Those of questions and running turns are for the viewer alone.


@frozen
class Step:
    purpose: str
    command: str  # It works as it stands.

    @classmethod
    def of(cls, purpose: str, *words: object) -> "Step":
        return cls(purpose, shlex.join(["enso", *map(str, words)]))


@frozen
class Item:
    """One line. `name` identifies its subject, as a job's name or a task's reference does.

    One that needs the owner has `steps`: each says what can be done, and the command that does it.
    """

    kind: Kind
    name: str
    title: str
    at: datetime | None = None
    state: str = ""
    detail: str = ""
    run_id: int | None = None
    steps: list[Step] = Factory(list)


@frozen
class Tally:
    """How the runs of one job or beat have ended. A reminder that was sent counts as `ok`."""

    kind: Kind
    name: str
    title: str
    ok: int
    failed: int
    no_work: int
    skipped: int
    over_budget: int  # Those of the skipped for which the budget was spent.


@frozen
class Today:
    """`ran` and `spent` count from midnight in the home's zone."""

    now: datetime
    needs: list[Item]
    running: list[Item]
    ran: list[Tally]
    coming: list[Item]
    spent: UsageTotal
    budget_usd: float | None
    warnings: list[str] = Factory(list)
    calendar: Agenda | None = None  # None for a home without one.
