"""Builds the `Env`, with the parts that it passes down to the lower packages."""

from functools import cached_property
from typing import TYPE_CHECKING

import apsw

from actors import Supervisor
from enso.config.file import ConfigSource
from enso.core.place import Origin, Place
from enso.core.times import SYSTEM_CLOCK, Clock
from enso.engine import Caller, Env
from enso.engine.admission import Admission
from enso.engine.env import Mode
from enso.engine.slots import Slots
from enso.home.paths import Home
from enso.settings.format import config_source
from enso.settings.migration import migrate
from enso.store import Database

if TYPE_CHECKING:
    from enso.authority.questions import Questions
    from enso.chat.router import Chat
    from enso.guests.redeeming import Guesses
    from enso.memory.answering import OpenTurns
    from enso.outbox.buttons import Buttons
    from enso.providers.pool import ProcessPool
    from enso.servers.links import Links
    from enso.tasks.board import Board
    from enso.transports.hub import Transports


def open_env(
    home: Home,
    mode: Mode,
    *,
    clock: Clock = SYSTEM_CLOCK,
    inline: bool = False,
    source: ConfigSource | None = None,
) -> Env:
    """An environment whose `db.node()` has yet to be run."""
    migrate(home)
    settings = source or config_source(home)
    db = Database(home.db, clock=clock, inline=inline)
    slots = Slots(lambda: settings.current().agent.max_parallel)
    parts = _Parts()
    parts.env = Env(home, settings, db, mode, slots, Admission(home), parts)
    return parts.env


class _Parts:
    """Each is imported and built when it is first used, so that a command starts without it."""

    env: Env
    tree: Supervisor | None = None

    @cached_property
    def transports(self) -> "Transports":
        from enso.transports.hub import Transports

        return Transports(self.env)

    @cached_property
    def buttons(self) -> "Buttons":
        from enso.outbox.buttons import Buttons

        return Buttons(self.env)

    @cached_property
    def questions(self) -> "Questions":
        from enso.authority.questions import Questions

        return Questions(self.env)

    @cached_property
    def pool(self) -> "ProcessPool":
        from enso.providers.pool import ProcessPool

        return ProcessPool()

    @cached_property
    def open_turns(self) -> "OpenTurns":
        return {}

    @cached_property
    def board(self) -> "Board":
        from enso.tasks.board import Board

        return Board(self.env)

    @cached_property
    def chat(self) -> "Chat":
        from enso.chat.router import Chat

        return Chat(self.env)

    @cached_property
    def servers(self) -> "Links":
        from enso.servers.links import Links

        return Links()

    @cached_property
    def _guesses(self) -> "Guesses":
        from enso.guests.redeeming import Guesses

        return Guesses()

    def check_tool_rule(self, value: str) -> None:
        from enso.servers.rules import check_tool_rule

        check_tool_rule(self.env.home, value)

    def erase_copies(self, db: apsw.Connection, turn_id: int, role: str, text: str) -> None:
        from enso.chat.erasing import erase_copies

        erase_copies(db, turn_id, role, text)

    def claim_action(self, db: apsw.Connection, caller: Caller, key: str) -> bool:
        ref = caller.get("BEAT")
        if ref is None:
            return False
        from enso.beats.lifecycle import record_sent

        record_sent(db, ref, caller, key)
        return True

    def note_sent(self, db: apsw.Connection, caller: Caller) -> None:
        run_id = caller.get("RUN_ID") or ""
        if run_id.isdecimal():
            from enso.runs.store import note_sent

            note_sent(db, int(run_id))

    def profile_block(self, db: apsw.Connection, workspace: str, subject: str, to: Place) -> str:
        from enso.chat.for_runs import profile_block

        return profile_block(db, self.env.config, workspace, subject, to)

    async def work_mentioning(self, env: Env, old: str, new: str) -> list[str]:
        from enso.chat.old_facts import work_mentioning

        return await env.db.read(work_mentioning, env, old, new)

    async def redeem(self, origin: Origin, code: str) -> bool:
        from enso.guests.redeeming import redeem

        return await redeem(self.env, self._guesses, origin, code)

    async def aclose(self) -> None:
        if "transports" in vars(self):
            await self.transports.aclose()
