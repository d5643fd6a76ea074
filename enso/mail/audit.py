"""What the doctor says about mail accounts."""

import trio

from enso.core.errors import EnsoError
from enso.core.findings import Finding
from enso.home.paths import Home
from enso.mail.model import Account, accounts

SECONDS = 20


async def audit(home: Home) -> list[Finding]:
    found: dict[str, Finding] = {}

    async def check(name: str) -> None:
        try:
            await try_signing_in(accounts(home).get(name))
        except EnsoError as error:
            fix = error.hint or f"If this lasts, connect it again: enso mail add {name}"
            found[name] = Finding("error", "mail", f"{name}: {error.message}", fix)

    async with trio.open_nursery() as nursery:
        for name in accounts(home).names():
            nursery.start_soon(check, name)
    return [found[name] for name in sorted(found)]


async def try_signing_in(account: Account) -> None:
    """Sign in to both servers, and send nothing."""
    from enso.mail import connections, imap, smtp  # A home without accounts never loads these.

    with trio.move_on_after(SECONDS):
        async with imap.opened(account) as mailbox:
            await mailbox.do(mailbox.open, "INBOX")
        return await connections.in_thread(smtp.try_signing_in, account)
    raise EnsoError(f"The servers of {account.address} did not answer within {SECONDS} seconds.")
