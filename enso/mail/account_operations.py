"""Connecting and removing accounts, and having a job or beat listen to them."""

import trio
from attrs import field, frozen

from enso.core.errors import EnsoError
from enso.core.redact import keep_secret
from enso.core.text import one_line
from enso.mail import arrivals, discovery, imap, listeners, store
from enso.mail.audit import try_signing_in
from enso.mail.discovery import Settings
from enso.mail.model import Account, MailChanged, Server, accounts, checked_address
from enso.operations import ROUTINE, Change, Env, Nothing, needs_consent, operation

START_SECONDS = 5


@frozen
class Discover:
    address: str
    imap: str | None = None
    smtp: str | None = None


@frozen
class Add:
    address: str
    imap: str
    smtp: str
    password: str = field(repr=False)
    user: str | None = None
    name: str = ""
    certificate: str = ""


@frozen
class Listen:
    new_job: str | None = None  # It takes nothing over from an earlier job of its name.


@frozen
class Named:
    address: str


@operation("mail.discover", effect=needs_consent("Look for the servers of a mail address"))
async def discover(request: Discover, env: Env) -> Settings:
    address = checked_address(request.address).lower()
    if request.imap and request.smtp:
        discovery.check_takes_passwords(request.imap)
        Server.parse(request.smtp, "smtp")
        return Settings(request.imap, request.smtp, address, discovery.advice_for(request.imap))
    found = await discovery.discover(address)
    smtp = request.smtp or found.smtp
    return Settings(request.imap or found.imap, smtp, found.user, found.advice)


@operation("mail.add", effect=needs_consent("Connect a mail account"))
async def add(request: Add, env: Env) -> dict[str, str]:
    """Save an account, or its new password, once both of its servers have accepted it."""
    keep_secret(request.password)
    address = checked_address(request.address).lower()
    user = request.user or address
    if not request.password or not (user + request.password).isprintable():
        raise EnsoError("The user and the password are each one line, and cannot be empty.")
    discovery.check_takes_passwords(request.imap)
    servers = (request.imap, request.smtp)
    name = one_line(request.name, 100)
    account = Account(address, *servers, user, request.password, name, request.certificate)
    await try_signing_in(account)
    accounts(env.home).save(address, account)
    await _start_cursors(env, [account])
    return _described(account)


@operation("mail.remove", effect=needs_consent("Disconnect a mail account"))
async def remove(request: Named, env: Env) -> dict[str, str]:
    address = request.address.lower()
    known = accounts(env.home)
    if address not in known.names():
        known.get(address)  # It raises, and names those that there are.
    known.remove(address)
    await env.db.write(store.drop_account, address)
    env.wakeups.send(MailChanged())
    return {"address": address}


@operation("mail.list", effect=ROUTINE)
async def list_accounts(request: Nothing, env: Env) -> list[dict[str, str]]:
    known = accounts(env.home)
    return [_described(known.get(name)) for name in known.names()]


def _described(account: Account) -> dict[str, str]:
    return {key: getattr(account, key) for key in ("address", "name", "user", "imap", "smtp")}


async def _listen_changes(request: Listen, env: Env) -> list[Change]:
    return [Change(f"Have the job {request.new_job} pass over all the mail that has come so far")]


@operation("mail.listen", effect=_listen_changes)
async def listen(request: Listen, env: Env) -> list[str]:
    """Note where each inbox ends now, for the jobs and beats that are new. Returns warnings.

    Jobs and beats call this by name as they are saved, since no service may be there to do it.
    """
    if request.new_job:
        await env.db.write(store.drop_listener, f"job:{request.new_job}")
    known = accounts(env.home)
    if not known.names():
        return ["No mail account is connected, so no mail will come. Run: enso mail add ADDRESS"]
    return await _start_cursors(env, [known.get(name) for name in known.names()])


async def _start_cursors(env: Env, inboxes: list[Account]) -> list[str]:
    await listeners.refresh(env, [account.address for account in inboxes])
    warnings = []
    for account in inboxes:
        cursors = await env.db.read(store.cursors, account.address)
        fresh = [each for each in cursors if each.validity is None and arrivals.is_new(each)]
        try:
            if fresh:
                with trio.move_on_after(START_SECONDS):
                    async with imap.opened(account) as mailbox:
                        await arrivals.start_at_the_end(env, mailbox, fresh)
        except EnsoError as error:
            warnings.append(f"{error.message} Enso keeps trying.")
    env.wakeups.send(MailChanged())
    return warnings
