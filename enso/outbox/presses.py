"""Carrying out stored presses, and taking away the buttons of messages that are decided."""

import logging
from contextlib import suppress
from functools import partial
from typing import Never

import apsw
import trio

from actors import Context, Keyed, Node, Supervisor
from enso.core.errors import EnsoError
from enso.core.redact import redact
from enso.engine.rounds import rounds, woken_by
from enso.engine.worker import Message, Wake, Worker
from enso.operations import Env, perform
from enso.outbox import button_store, store
from enso.outbox.button_store import StoredButton
from enso.outbox.model import Action, ButtonPressed, ButtonsChanged, Outgoing
from enso.outbox.parts import MAX_VERDICT, decided_part, settled_question
from enso.transports.pace import persist

QUICK_SECONDS = 3.0  # An action that takes longer loses its buttons before it has a result.
EDITING_SECONDS = 20.0
log = logging.getLogger(__name__)


class PressActor(Worker[StoredButton, Never]):
    """Performs the action of one pressed button. One that was cut short is not performed again."""

    def __init__(self, data: str, env: Env) -> None:
        self._data = data
        self._env = env
        self._transports = env.parts.transports

    async def next_work(self) -> StoredButton | None:
        return await self._env.db.read(button_store.get, self._data)

    async def perform(self, work: StoredButton) -> None:
        env = self._env
        if work.state == "started":
            outcome = (
                f"Enso stopped before it had finished with {work.action.label}, and does not "
                "repeat it. See `enso today` for how things stand."
            )
            await env.db.write_with_retry(_finish, work, outcome, needs_reply=True)
        elif env.admission.is_open:
            with env.admission.working(f"button of message {work.message_id}"):
                await self._carry_out(work)

    async def _carry_out(self, button: StoredButton) -> None:
        db = self._env.db
        await db.write_with_retry(button_store.mark_started, button.data)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._show_if_slow, button)
            has_worked, outcome = await _attempt(button.action, self._env)
            nursery.cancel_scope.cancel()
        # An edit makes no sound, so a failure is said in a message of its own.
        needs_reply = not has_worked or not self._can_edit(button)
        await db.write_with_retry(_finish, button, outcome, needs_reply=needs_reply)

    async def _show_if_slow(self, button: StoredButton) -> None:
        await trio.sleep(QUICK_SECONDS)
        verdict = _pressed(button.action)
        await self._env.db.write_with_retry(button_store.decide, button.message_id, verdict)

    def _can_edit(self, button: StoredButton) -> bool:
        try:
            return self._transports.get(button.place.transport).has_buttons
        except EnsoError:  # The platform has been removed from config.json.
            return False


async def _attempt(action: Action, env: Env) -> tuple[bool, str]:
    """Perform an action as the owner. Returns whether it worked, and what to tell them."""
    try:
        result = await perform(action.operation, action.args, env)
    except EnsoError as error:
        return False, str(error)
    except Exception as error:
        log.exception("The button %s failed", action.label)
        return False, redact(f"Enso hit a bug ({error!r}). The details are in `enso logs`.")
    if isinstance(result, str):
        return True, result
    return True, _pressed(action)


def _finish(db: apsw.Connection, button: StoredButton, outcome: str, *, needs_reply: bool) -> None:
    """Put the outcome in place of the buttons or, where that will not do, in a reply."""
    button_store.remove(db, button.data)
    fits_in_place = not needs_reply and len(outcome) <= MAX_VERDICT
    if fits_in_place and button_store.decide(db, button.message_id, outcome):
        return
    button_store.decide(db, button.message_id, _pressed(button.action))
    store.add_reply(db, button.place, outcome, None)


def _pressed(action: Action) -> str:
    return f"{action.label} was pressed."


class ButtonRemover(Worker[Outgoing, Never]):
    """Leaves each decided message in its chat, with the verdict in place of the buttons."""

    def __init__(self, env: Env) -> None:
        self._env = env
        self._transports = env.parts.transports
        self._buttons = env.parts.buttons

    async def start(self, ctx: Context[Message[Never]]) -> None:
        """Withdraw the questions that nothing waits for any more."""
        await super().start(ctx)
        verdict = "Not run: Enso was restarted."
        for row in await self._env.db.read(store.open_questions):
            assert row.buttons
            first = row.buttons[0]
            if not self._buttons.is_offered(first):
                write = self._env.db.write_with_retry
                await write(store.decide_question, first.data, verdict, answered=False)

    async def next_work(self) -> Outgoing | None:
        return await self._env.db.read(button_store.next_decided)

    async def perform(self, work: Outgoing) -> None:
        if work.state == "delivered":
            with suppress(EnsoError):  # Its buttons do nothing any more, so this is a courtesy.
                await persist(partial(self._show_verdict, work), EDITING_SECONDS, tries=20)
        await self._env.db.write_with_retry(store.remove_buttons, work.id)

    async def _show_verdict(self, row: Outgoing) -> None:
        transport = self._transports.get(row.place.transport)
        if row.kind == "question":
            *earlier, last = row.receipts
            await transport.edit_note(row.place, last, settled_question(row))
            for note in earlier:
                await transport.delete_note(row.place, note)
        elif transport.has_buttons:
            await transport.replace(row.place, row.receipts[-1], decided_part(row, transport))


def remover(env: Env) -> Node:
    return woken_by(env, "buttons", lambda: ButtonRemover(env), ButtonsChanged)


def branch(env: Env) -> Node:
    actors: Keyed[Message[Never]] = Keyed("pressed", lambda data: PressActor(data, env))

    async def wake_unfinished() -> None:
        for data in await env.db.read(button_store.unfinished_presses):
            actors.wake(data, Wake())

    env.wakeups.on(ButtonPressed, lambda pressed: actors.wake(pressed.data, Wake()))
    return Supervisor("presses", actors, rounds(env, "unfinished", wake_unfinished))
