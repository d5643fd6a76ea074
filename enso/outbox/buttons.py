"""Buttons: who may press one, and what a press does.

A button that outlasts a restart is queued with its message. Pass an `Offer` where the text would
go: to `add_reply`, `add_background` or `tell_once`, or as the return value of a chat command.

    run = Action("Run", "jobs.run_now", {"name": job.name})
    add_background(db, place, Offer("Job `backup` missed its slot.", [run]), "job:backup")

A press is stored first. `enso.outbox.presses` then performs the action's operation, once, as the
owner would from a terminal. The first press spends all the buttons of its message. If the
operation returns text, that is shown in their place, and so is the message of an `EnsoError`.
`button_store.withdraw` takes back buttons that are no longer needed.

Whoever offers a button keeps three rules:

- The label and the operation are constants in Enso's code, and the message says what the
  arguments name. No operation takes an `Action`, so an agent cannot make a button.
- A press may come weeks later. Put what the message showed into the arguments, and have the
  operation refuse if that has changed.
- An agent can call the same operation without a button, so it declares its effect like any other.

A turn's Stop and a question's answers speak to a task that waits in this process. They come from
`Buttons.offer` instead, and end with that task.
"""

import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager

import apsw
from attrs import frozen

from enso.config.model import Config
from enso.core.place import TERMINAL, Origin, Place
from enso.operations import Env, find
from enso.outbox import button_store
from enso.outbox.button_store import StoredButton
from enso.transports.base import Button, Press

Callback = Callable[[], Awaitable[str]]

INACTIVE = "That button is no longer active."
NOT_YOURS = "That button is not for you."
log = logging.getLogger(__name__)


@frozen
class Addressee:
    """Whom buttons are for: one person or, with no `user_id`, anyone in the chat but a guest."""

    place: Place
    user_id: str | None = None

    def includes(self, origin: Origin, *, is_guest: bool) -> bool:
        if self.user_id is None:
            return origin.is_in_chat_of(self.place) and not is_guest
        return (origin.transport, origin.user_id) == (self.place.transport, self.user_id)


class Buttons:
    """Takes every press, and holds the buttons that end with a task of this process."""

    def __init__(self, env: Env) -> None:
        self._env = env
        self._offered: dict[str, tuple[Addressee, Callback]] = {}

    @contextmanager
    def offer(self, to: Addressee, callbacks: Mapping[str, Callback]) -> Iterator[list[Button]]:
        """Buttons, by label, that may be pressed during the block."""
        buttons = [button_store.new_button(label) for label in callbacks]
        for button in buttons:
            self._offered[button.data] = (to, callbacks[button.label])
        try:
            yield buttons
        finally:
            for button in buttons:
                del self._offered[button.data]

    def is_offered(self, button: Button) -> bool:
        return button.data in self._offered

    async def press(self, press: Press) -> str:
        if press.data not in self._offered:
            return await self._env.db.write(_record_press, press, self._env.config)
        to, callback = self._offered[press.data]
        if not to.includes(press.origin, is_guest=self._env.config.is_guest(press.origin)):
            if to.user_id is None:
                return NOT_YOURS
            return "Only the person who started this turn can use its buttons."
        return await callback()


def _record_press(db: apsw.Connection, press: Press, config: Config) -> str:
    """Store the press of a lasting button, if it counts. Returns a few words for the presser.

    The transport has already turned away people who are not allowed to use Enso.
    """
    button = button_store.get(db, press.data)
    if button is None or button.state != "open":
        return INACTIVE
    origin = press.origin
    is_barred = config.is_guest(origin) and not _is_open_to(origin, button)
    if not Addressee(button.place, button.user_id).includes(origin, is_guest=is_barred):
        return NOT_YOURS
    # Unbinding a chat takes away what its people could do, also through an earlier reply.
    is_bound = origin.transport == TERMINAL or origin.binding in config.bindings
    if button.kind == "reply" and not is_bound:
        return "This conversation is no longer bound to a workspace."
    button_store.mark_pressed(db, button)
    label = button.action.label
    log.info("%s pressed %s on message %d", origin.user_id, label, button.message_id)
    return f"You pressed {label}."


def _is_open_to(guest: Origin, button: StoredButton) -> bool:
    """A guest may press what their own agent could do, unless it answers someone else."""
    return button.asked_by in (None, guest.user_id) and find(button.action.operation).for_guests


def press_by_label(
    db: apsw.Connection, origin: Origin, message_id: int, label: str, config: Config
) -> str:
    """Press a button by typing its message's number and its label, as in the terminal."""
    for button in button_store.of_message(db, message_id):
        if button.action.label.casefold() == label.casefold():
            return _record_press(db, Press(origin, button.data), config)
    return INACTIVE
