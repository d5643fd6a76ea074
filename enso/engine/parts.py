"""The parts of Enso that operations and actors share, and what lower packages need of higher ones.

`enso.wiring` builds them. This is the only module that names a class of a higher package, and it
does so for the type checker alone.
"""

from typing import TYPE_CHECKING, Protocol

import apsw

from actors import Supervisor
from enso.core.place import Origin, Place
from enso.engine.callers import Caller

if TYPE_CHECKING:
    from enso.authority.questions import Questions
    from enso.chat.router import Chat
    from enso.engine.env import Env
    from enso.memory.answering import OpenTurns
    from enso.outbox.buttons import Buttons
    from enso.providers.pool import ProcessPool
    from enso.servers.links import Links
    from enso.tasks.board import Board
    from enso.transports.hub import Transports


class Parts(Protocol):
    """Each is there in every process, though only a service runs their actors."""

    tree: Supervisor | None  # The service's, if this process is one.

    @property
    def transports(self) -> "Transports": ...

    @property
    def buttons(self) -> "Buttons": ...

    @property
    def questions(self) -> "Questions": ...

    @property
    def pool(self) -> "ProcessPool": ...

    @property
    def open_turns(self) -> "OpenTurns": ...

    @property
    def board(self) -> "Board": ...

    @property
    def chat(self) -> "Chat": ...

    @property
    def servers(self) -> "Links": ...

    def check_tool_rule(self, value: str) -> None:
        """Raise if the rule `tool:VALUE` could cover no call."""

    def erase_copies(self, db: apsw.Connection, turn_id: int, role: str, text: str) -> None:
        """Blank a forgotten message wherever it is stored outside memory."""

    def claim_action(self, db: apsw.Connection, caller: Caller, key: str) -> bool:
        """If the caller keeps its own record of action keys, spend this one there, or raise."""

    def note_sent(self, db: apsw.Connection, caller: Caller) -> None:
        """If the caller is part of a job's run, record that the run has sent a message."""

    def profile_block(self, db: apsw.Connection, workspace: str, subject: str, to: Place) -> str:
        """The profile for the prompt of the job or beat `subject`, which reports to that place."""

    async def work_mentioning(self, env: "Env", old: str, new: str) -> list[str]:
        """Name the caller's jobs and beats that mention what a fact said before it changed."""

    async def redeem(self, origin: Origin, code: str) -> bool:
        """Let this person in if the code is an invitation's. False if it is no such thing."""

    async def aclose(self) -> None:
        """Close the connections that the transports have opened."""
