"""Taking up an invitation.

The code is claimed, then config.json is changed, and then the guest is welcomed. After a kill the
platform delivers the code again, and the steps that are left follow.
"""

import logging
from typing import Any

import apsw
import trio

from enso.core.errors import EnsoError
from enso.core.place import Origin, Place
from enso.core.text import as_code, one_line
from enso.engine import Env
from enso.engine.wakeups import ConfigChanged
from enso.guests import store
from enso.guests.store import Invitation
from enso.home.layout import ensure_workspace
from enso.outbox import store as outbox
from enso.outbox.places import owners_place
from enso.store.marks import set_mark

MAX_GUESSES = 5  # Wrong codes from one person in a period.
MAX_GUESSERS = 1000  # People who sent a wrong code in a period.
PERIOD_SECONDS = 3600
WELCOME = (
    "Welcome. I am Enso, an assistant that runs on the computer of the person who invited you. "
    "Ask me anything, or have me remind you of something. What you tell me is remembered apart "
    "from their conversations, but they can read it, and they are asked before I reach "
    "anything on that computer beyond your own files. Send `!help` for the commands."
)
log = logging.getLogger(__name__)


class Guesses:
    """Counts wrong codes. Past a limit, even the right one is not looked up for a while."""

    def __init__(self) -> None:
        self._by_account: dict[str, int] = {}
        self._counted_until = 0.0

    def may_try(self, account: str) -> bool:
        if trio.current_time() >= self._counted_until:
            self._by_account.clear()
        is_flooded = len(self._by_account) >= MAX_GUESSERS
        return not is_flooded and self._by_account.get(account, 0) < MAX_GUESSES

    def count(self, account: str) -> None:
        if not self._by_account:
            self._counted_until = trio.current_time() + PERIOD_SECONDS
        self._by_account[account] = self._by_account.get(account, 0) + 1


async def redeem(env: Env, guesses: Guesses, origin: Origin, code: str) -> bool:
    """False if the code is no invitation's. Only the disk can make this raise."""
    if not guesses.may_try(origin.account):
        log.warning("%s has sent too many wrong codes, so this one is not tried", origin.account)
        return False
    invitation = await env.db.read(store.find, code, origin.transport)
    if invitation is None:
        guesses.count(origin.account)
    elif origin.account in env.config.owners:
        await _say_once(env, origin, invitation, "That code is for your guest to send, not you.")
    elif invitation.guest and invitation.guest.account == origin.account:
        if invitation.welcomed_at is None:
            await _let_in(env, origin, invitation)
    elif await env.db.write(store.claim, invitation.id, origin):
        await _let_in(env, origin, invitation)
    else:
        guesses.count(origin.account)
        spent = "That invitation has expired or been used. Ask for a new one."
        await _say_once(env, origin, invitation, spent)
    return invitation is not None


async def _let_in(env: Env, origin: Origin, invitation: Invitation) -> None:
    def add_guest(document: dict[str, Any]) -> None:
        settings = document.setdefault("workspaces", {}).setdefault(invitation.workspace, {})
        settings["guests"] = list(dict.fromkeys([*(settings.get("guests") or ()), origin.account]))
        document.setdefault("bindings", {})[origin.binding] = invitation.workspace

    try:
        ensure_workspace(env.home, invitation.workspace)
        await env.source.edit(add_guest)
    except (EnsoError, OSError) as error:
        log.error("%s could not be let in: %s", origin.account, error)
        excuse = "I could not let you in just now. Tell whoever invited you, then send it again."
        await _say_once(env, origin, invitation, excuse)
        return
    env.wakeups.send(ConfigChanged())
    await env.db.write(_welcome, owners_place(env), origin, invitation)


def _welcome(db: apsw.Connection, owner: Place, origin: Origin, invitation: Invitation) -> None:
    if store.mark_welcomed(db, invitation.id):
        outbox.add_reply(db, origin.place, WELCOME, None)
        name = as_code(one_line(origin.user_name or origin.user_id, 80))
        notice = (
            f"{name} has taken up your invitation to the workspace {invitation.workspace}. "
            f"To undo that, run `enso connect revoke {origin.account}`."
        )
        outbox.add_background(db, owner, notice, "enso")


async def _say_once(env: Env, origin: Origin, invitation: Invitation, text: str) -> None:
    def write(db: apsw.Connection) -> None:
        if set_mark(db, f"{invitation.ref}:{origin.account}", text):
            outbox.add_reply(db, origin.place, text, None)

    await env.db.write(write)
