"""Mail accounts, and messages as Enso names and shows them."""

import re
from datetime import datetime
from typing import Literal
from urllib.parse import urlsplit

from attrs import Factory, field, frozen

from enso.core.errors import EnsoError
from enso.core.text import one_line
from enso.home.accounts import Accounts
from enso.home.paths import Home

INBOX = "INBOX"
_PORTS = {"imaps": 993, "imap": 143, "smtps": 465, "smtp": 587}
_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]{1,64}@[a-z0-9][a-z0-9.-]{0,252}", re.ASCII)


@frozen
class Server:
    host: str
    port: int
    is_tls: bool  # From the first byte. Otherwise STARTTLS is required.

    @classmethod
    def parse(cls, url: str, protocol: str) -> "Server":
        wrong = EnsoError(
            f"That is not the address of an {protocol.upper()} server.",
            hint=f"Write {protocol}s://HOST:PORT, or {protocol}://HOST:PORT for STARTTLS.",
        )
        try:
            parts = urlsplit(url)
            port = parts.port
            host = (parts.hostname or "").encode("idna").decode()
        except ValueError:
            raise wrong from None
        if parts.scheme not in (protocol, f"{protocol}s") or "@" in parts.netloc:
            raise wrong
        if not re.fullmatch(r"[\w.:-]+", host):
            raise wrong
        return cls(host, port or _PORTS[parts.scheme], parts.scheme != protocol)


@frozen
class Account:
    address: str
    imap: str
    smtp: str
    user: str
    password: str = field(repr=False)
    name: str = ""  # The sender's name, as recipients see it.
    certificate: str = ""  # As PEM. If given, it alone is trusted.


@frozen
class Location:
    """Where a message is. IMAP never gives the same location to another message or version."""

    account: str
    folder: str
    validity: int
    uid: int


@frozen
class Attachment:
    number: int
    name: str
    type: str
    size: int


@frozen
class Mail:
    """A message as callers get it. A search leaves out its text and its attachments."""

    id: str
    account: str
    folder: str
    date: datetime
    sender: str
    to: list[str]
    cc: list[str]
    subject: str
    unread: bool
    flagged: bool
    automatic: bool
    text: str = ""
    attachments: list[Attachment] = Factory(list)


@frozen
class Letter:
    """A message to send. `content` has neither Date nor Bcc, which depend on where it goes."""

    message_id: str
    account: str
    fingerprint: str  # The same for two letters that say the same to the same people.
    recipients: list[str]
    bcc: list[str]
    shown: str  # All of it, as the owner is asked about it.
    content: str
    state: Literal["new", "held", "sending", "unfiled", "sent", "unknown"] = "new"
    draft: str | None = None  # The id of its copy in the Drafts folder.


@frozen
class Cursor:
    """How far a job or beat has got in one inbox. Until `validity` is known, `since` says so."""

    listener: str  # job:NAME or beat:REF
    account: str
    since: datetime
    validity: int | None
    next_uid: int
    hour: datetime  # When the first of the `taken` messages arrived.
    taken: int


@frozen
class MailChanged:
    """An account has been added or removed, or a letter is left unfinished."""


def accounts(home: Home) -> Accounts[Account]:
    return Accounts(home, "mail", Account)


def chosen(home: Home, address: str | None) -> list[Account]:
    """The account with this address, or else all of them."""
    known = accounts(home)
    if not known.names():
        raise EnsoError(
            "No mail account is connected.", hint="The owner adds one with: enso mail add ADDRESS"
        )
    return [known.get(name) for name in ([address] if address else known.names())]


def checked_address(address: str) -> str:
    """The address as SMTP takes it. Raises if it is not plainly one address."""
    local, _, domain = address.strip().rpartition("@")
    try:
        plain = f"{local}@{domain.lower().encode('idna').decode()}"
    except UnicodeError:
        plain = ""
    if not _ADDRESS.fullmatch(plain) or "=?" in plain:
        raise EnsoError(f"{one_line(address, 80)!r} is not a mail address that Enso can use.")
    return plain
