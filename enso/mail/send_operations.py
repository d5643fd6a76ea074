"""Drafting and sending. An agent's mail leaves only after the owner has seen all of it."""

from attrs import evolve, frozen

from enso.authority.questions import MAX_QUESTION
from enso.core.errors import EnsoError
from enso.history.keeping import doer_of
from enso.history.model import Edit
from enso.history.store import record
from enso.mail import imap, sending, smtp, store
from enso.mail.composing import Writing, compose
from enso.mail.connections import in_thread
from enso.mail.model import Account, Letter, accounts, chosen
from enso.mail.sending import Sent
from enso.operations import ROUTINE, Change, Env, operation, path_changes, with_consent
from enso.operations.registry import Unanswered
from enso.outbox.places import callers_place, owners_place
from enso.sandbox.exposure import expose


@frozen
class Send(Writing):
    again: bool = False


@frozen
class Held:
    message_id: str  # Or the id of its draft.


@frozen
class Drafted:
    id: str
    to: list[str]


async def _attaching(request: Writing, env: Env) -> list[Change]:
    return [change for path in request.attach for change in path_changes(path, "read", env)]


@operation("mail.draft", effect=_attaching)
async def draft(request: Writing, env: Env) -> Drafted:
    account, letter = await _letter(request, env)
    id = await sending.save_draft(env, account, letter)
    location = await env.db.read(store.locate, id)
    edit = Edit("mail", f"the draft mail {id}", id, None, location.folder)
    await env.db.write_with_retry(record, await doer_of(env), [edit])
    return Drafted(id, letter.recipients)


@operation("mail.send", effect=_attaching)
async def send(request: Send, env: Env) -> Sent:
    """The question comes from here, so that it shows the very letter that is then sent."""
    if not request.reply and not (request.to and request.subject):
        raise EnsoError("Give either --reply ID, or --to and --subject.")
    account, letter = await _letter(request, env)
    if env.caller.agent and len(letter.shown) > MAX_QUESTION - 100:
        raise EnsoError(
            "That mail is too long to show to the owner, so it was not sent.",
            hint="Leave it for them to send, with: enso mail draft",
        )
    letter = await _or_its_held_twin(letter, env)
    await env.db.read(sending.check_not_sent, letter, request.again)

    async def go(env: Env) -> Sent:
        return await sending.send(env, account, letter, again=request.again)

    if not _is_out_of_reach(env):
        try:
            return await with_consent([_sending(letter)], go, env)
        except Unanswered:
            pass
    id = await _hold(env, account, letter, request.again)
    raise EnsoError(
        f"The owner did not answer, so the mail was not sent. It is the draft {id}, and they have "
        "a button to send it.",
        hint="Do not send or draft it again.",
    )


async def _or_its_held_twin(letter: Letter, env: Env) -> Letter:
    """A retry takes over the letter that waits, or both could be sent."""
    twin = await env.db.read(store.held_twin, letter.fingerprint)
    return twin or letter


def _sending(letter: Letter) -> Change:
    lasting = f"sending mail to {', '.join(letter.recipients)}"
    return Change(f"Send this mail:\n{letter.shown}", lasting=lasting)


def _is_out_of_reach(env: Env) -> bool:
    """Whether the caller is the agent of a job or beat whose questions would reach nobody."""
    caller = env.caller
    if caller.agent is None or not (caller.get("RUN_ID") or caller.get("BEAT_RUN_ID")):
        return False
    asks = env.config.asks_about_tools(caller.workspace)
    return not asks or not env.parts.questions.can_reach(callers_place(env))


async def _hold(env: Env, account: Account, letter: Letter, again: bool) -> str:
    async with sending.lock(env, account.address):
        letter = await _or_its_held_twin(letter, env)
        await env.db.read(sending.check_not_sent, letter, again)  # It may have gone meanwhile.
        if not letter.draft or not await sending.has_its_draft(env, account, letter):
            letter = evolve(letter, draft=await sending.save_draft(env, account, letter))
        await env.db.write_with_retry(sending.offer, letter, callers_place(env), env.caller.name)
    assert letter.draft
    return letter.draft


async def _letter(request: Writing, env: Env) -> tuple[Account, Letter]:
    if not request.text.strip() and not request.attach:
        raise EnsoError("The mail is empty.")
    original = None
    address = request.account
    if request.reply:
        await expose(env)  # The result names whom that mail asks to be answered.
        location = await env.db.read(store.locate, request.reply)
        async with imap.opened(accounts(env.home).get(location.account)) as mailbox:
            original = (await mailbox.do(mailbox.get, location)).message
        address = address or location.account
    account, *others = chosen(env.home, address)
    if others:
        known = ", ".join(accounts(env.home).names())
        raise EnsoError("Say with --account which address this is from.", hint=f"Enso has: {known}")
    return account, await in_thread(compose, account, request, original)


async def _held(request: Held, env: Env) -> Letter:
    letter = await env.db.read(store.held, request.message_id)
    if letter is None:
        raise EnsoError(
            "That mail has been sent or discarded already, or never waited for you.",
            hint="See those that wait: enso today",
        )
    return letter


@operation("mail.show_held", effect=ROUTINE)
async def show_held(request: Held, env: Env) -> str:
    """The Show button. It puts the whole mail into the owner's own chat again."""
    async with sending.lock(env, (await _held(request, env)).account):
        letter = await _held(request, env)  # It may have gone meanwhile.
        await env.db.write(sending.offer, letter, owners_place(env), "enso")
    return "It is in your chat again, with Send and Discard."


async def _send_held_changes(request: Held, env: Env) -> list[Change]:
    return [_sending(await _held(request, env))]


@operation("mail.send_held", effect=_send_held_changes)
async def send_held(request: Held, env: Env) -> str:
    """The Send button. It sends Enso's own copy, which is what the button's message showed."""
    letter = await _held(request, env)
    account = accounts(env.home).get(letter.account)
    try:
        if await sending.has_its_draft(env, account, letter):
            return (await sending.send(env, account, letter, again=True)).text
    except smtp.OutcomeUnknown:
        raise
    except EnsoError:
        await _held(request, env)
        await env.db.write(sending.offer, letter, owners_place(env), "enso")  # The press spent it.
        raise
    await env.db.write(store.drop_letter, letter.message_id)
    raise EnsoError("That draft has been changed, sent or deleted since, so nothing was sent.")


async def _discard_changes(request: Held, env: Env) -> list[Change]:
    return [Change(f"Discard this draft:\n{(await _held(request, env)).shown}")]


@operation("mail.discard", effect=_discard_changes)
async def discard(request: Held, env: Env) -> str:
    letter = await _held(request, env)
    await env.db.write(store.drop_letter, letter.message_id)
    async with imap.opened(accounts(env.home).get(letter.account)) as mailbox:
        await sending.trash_draft(env, mailbox, letter)
    return "The draft is in the Trash."
