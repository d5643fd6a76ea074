"""Sending a letter at most once, filing its copy, and holding it as a draft with a button.

A letter is on record as `sending` before the server hears of it, and its sender holds a lock. So
one that is found `sending` by whoever has the lock was cut short, and is never sent again.
"""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path

import apsw
from attrs import Factory, evolve, frozen

from enso.authority.questions import visible
from enso.core.errors import EnsoError
from enso.core.locks import locked, waiting_for
from enso.core.place import Place
from enso.core.text import as_code, backticks_for
from enso.core.times import now
from enso.engine import Env
from enso.mail import composing, discovery, imap, keeper, smtp, store
from enso.mail.connections import in_thread
from enso.mail.imap import Gone, Mailbox
from enso.mail.model import Account, Letter, MailChanged
from enso.outbox import button_store
from enso.outbox.model import Action, Offer
from enso.outbox.places import owners_place
from enso.outbox.store import add_background
from enso.sandbox import exposure

REPEAT = timedelta(hours=12)  # For this long, the same words to the same people are a retry.
_CHECK = "Enso will not send it again by itself. Ask a recipient, or look in the Sent folder."


@frozen
class Sent:
    """It is not `ok` if it reached only some of its recipients."""

    ok: bool
    message_id: str
    to: list[str]
    refused: dict[str, str]
    warnings: list[str] = Factory(list)

    @property
    def text(self) -> str:
        return " ".join([f"Sent to {', '.join(self.to)}.", *self.warnings])


def lock(env: Env, address: str) -> AbstractAsyncContextManager[None]:
    return waiting_for(_lock_file(env, address))


def _lock_file(env: Env, address: str) -> Path:
    return env.home.runtime / "mail" / f"{address}.lock"


def check_not_sent(db: apsw.Connection, letter: Letter, again: bool) -> None:
    twin = store.letter(db, letter.message_id)
    if twin is None or twin.state == "held":
        twin = None if again else store.sent_twin(db, letter.fingerprint, now() - REPEAT)
    if twin is not None:
        how = "has" if twin.state in ("sent", "unfiled") else "may have"
        raise EnsoError(
            f"The same mail {how} been sent already, so it was not sent now.",
            hint="Only if the owner wants it sent a second time, add --again.",
        )


async def send(env: Env, account: Account, letter: Letter, *, again: bool = False) -> Sent:
    """Cancelling leaves the letter as `sending`, which is then reported as unknown."""
    async with lock(env, account.address):
        await env.db.write(_begin, letter, again)
        raw = composing.for_recipients(letter)
        try:
            refused = await in_thread(smtp.submit, account, letter.recipients, raw)
        except smtp.OutcomeUnknown as error:
            await env.db.write_with_retry(_set_state, evolve(letter, state="unknown"))
            message = f"Whether the mail was sent is unknown. {error.message}"
            raise smtp.OutcomeUnknown(message, hint=_CHECK) from None
        except EnsoError as error:
            await env.db.write_with_retry(_take_back, letter)
            raise EnsoError(f"The mail was not sent. {error.message}", hint=error.hint) from None
        letter = evolve(letter, state="unfiled")
        await env.db.write_with_retry(_set_state, letter)
        warnings = [f"It did NOT go to {smtp.listed(refused)}."] if refused else []
        try:
            async with imap.opened(account) as mailbox:
                await _file(env, mailbox, letter)
        except EnsoError as error:
            warnings.append(f"Its copy will be put in Sent later. {error.message}")
    env.wakeups.send(MailChanged())
    reached = [each for each in letter.recipients if each not in refused]
    return Sent(not refused, letter.message_id, reached, refused, warnings)


def _begin(db: apsw.Connection, letter: Letter, again: bool) -> None:
    check_not_sent(db, letter, again)
    store.save_letter(db, evolve(letter, state="sending"))


def _set_state(db: apsw.Connection, letter: Letter) -> None:
    """Store a letter that has gone or may have, and take away any button that would send it."""
    store.save_letter(db, letter)
    verdict = "It may have been sent." if letter.state == "unknown" else "It has been sent."
    button_store.withdraw(db, _subject(letter), verdict)
    twin = store.held_twin(db, letter.fingerprint)
    if twin is not None:
        store.drop_letter(db, twin.message_id)


def _take_back(db: apsw.Connection, letter: Letter) -> None:
    if letter.state == "held":
        store.save_letter(db, letter)
    else:
        store.drop_letter(db, letter.message_id)


async def _file(env: Env, mailbox: Mailbox, letter: Letter) -> None:
    if not discovery.files_its_own_copy(mailbox.account):
        raw = composing.for_the_owner(letter)
        await mailbox.do(mailbox.append, "sent", raw, letter.message_id)
    await trash_draft(env, mailbox, letter)
    await env.db.write_with_retry(store.save_letter, evolve(letter, state="sent"))


async def trash_draft(env: Env, mailbox: Mailbox, letter: Letter) -> None:
    if letter.draft:
        trash = await mailbox.do(mailbox.special, "trash")
        with suppress(Gone):
            await keeper.move(env, mailbox, letter.draft, trash)


async def report_interrupted(env: Env, account: Account) -> None:
    """Tell the owner of the letters whose sending was cut short."""
    async with _unfinished(env, account, "sending") as letters:
        for letter in letters:
            await env.db.write(_report_unknown, letter, owners_place(env))


async def file_copies(env: Env, account: Account) -> None:
    """Put in the Sent folder the letters that went without their copy."""
    async with _unfinished(env, account, "unfiled") as letters:
        for letter in letters:
            async with imap.opened(account) as mailbox:
                await _file(env, mailbox, letter)


@asynccontextmanager
async def _unfinished(env: Env, account: Account, state: str) -> AsyncIterator[list[Letter]]:
    """The letters that were left in this state. There are none while a sender is at work."""
    with locked(_lock_file(env, account.address)) as is_free:
        letters = await env.db.read(store.unfinished, account.address)
        yield [letter for letter in letters if is_free and letter.state == state]


def _report_unknown(db: apsw.Connection, letter: Letter, place: Place) -> None:
    _set_state(db, evolve(letter, state="unknown"))
    to = as_code(", ".join(letter.recipients))
    text = f"Enso was stopped while it sent a mail to {to}, so whether it went is unknown. {_CHECK}"
    add_background(db, place, text, "enso")


async def save_draft(env: Env, account: Account, letter: Letter) -> str:
    """Put a letter in the Drafts folder, and return its id there."""
    async with imap.opened(account) as mailbox:
        raw = composing.for_the_owner(letter)
        location = await mailbox.do(mailbox.append, "drafts", raw, letter.message_id)
    if location is None:
        raise EnsoError("The server took the draft, but does not show it yet.")
    (id,) = await env.db.write_with_retry(store.ids_for, [location])
    return id


async def has_its_draft(env: Env, account: Account, letter: Letter) -> bool:
    """A mail app that edits, sends or deletes a draft takes it from its location."""
    assert letter.draft
    location = await env.db.read(store.locate, letter.draft)
    async with imap.opened(account) as mailbox:
        try:
            await mailbox.do(mailbox.get, location)
        except Gone:
            return False
        return mailbox.folders[location.folder] == "drafts"


def offer(db: apsw.Connection, letter: Letter, place: Place, source: str) -> None:
    """Hold a letter that has a draft, and show all of it with a Send button."""
    store.save_letter(db, evolve(letter, state="held"))
    shown = visible(letter.shown)
    fence = backticks_for(shown, 3)
    text = f"This mail has not been sent. It waits in your Drafts.\n\n{fence}\n{shown}\n{fence}"
    args = {"message_id": letter.message_id}
    actions = [Action("Send", "mail.send_held", args), Action("Discard", "mail.discard", args)]
    id = add_background(db, place, Offer(text, actions, _subject(letter)), source)
    exposure.mark(db, f"message:{id}")


def _subject(letter: Letter) -> str:
    return f"mail:{letter.fingerprint}"
