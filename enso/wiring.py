"""Builds the `Env`, passing down what the lower packages need from the higher ones."""

import apsw

from enso.core.place import Origin
from enso.core.times import SYSTEM_CLOCK, Clock
from enso.engine import Caller, Env
from enso.engine.admission import Admission
from enso.engine.env import Mode
from enso.engine.slots import Slots
from enso.home.paths import Home
from enso.outbox.model import Offer
from enso.settings.format import config_source
from enso.store import Database


def open_env(home: Home, mode: Mode, *, clock: Clock = SYSTEM_CLOCK, inline: bool = False) -> Env:
    """An environment whose `db.node()` has yet to be run."""
    source = config_source(home)
    db = Database(home.db, clock=clock, inline=inline)
    slots = Slots(lambda: source.current().agent.max_parallel)
    return Env(home, source, db, mode, slots, Admission(home), _Hooks())


class _Hooks:
    """Each imports what it needs when it is called, so that other commands start without it."""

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

    async def listing(self, env: Env, command: str, name: str, prefix: str) -> list[str | Offer]:
        from enso.today.listings import answer

        return await answer(env, command, name, prefix)

    async def redeem(self, env: Env, origin: Origin, code: str) -> bool:
        from enso.guests.redeeming import redeem

        return await redeem(env, origin, code)
