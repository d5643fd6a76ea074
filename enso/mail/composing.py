"""Making a letter out of what a caller has written."""

import mimetypes
import os
import re
from email.headerregistry import Address
from email.message import EmailMessage, Message
from email.policy import SMTP
from email.utils import format_datetime, getaddresses
from pathlib import Path

from attrs import Factory, frozen

from enso.core.errors import EnsoError, check_size
from enso.core.files import sha256
from enso.core.folders import resolved
from enso.core.text import one_line, well_formed
from enso.core.times import now
from enso.mail import parsing
from enso.mail.model import Account, Letter, checked_address

MAX_ATTACHED = 25 * 1024 * 1024  # Bytes in all.
MAX_RECIPIENTS = 100
MAX_REFERENCES = 20
_BODIES = SMTP.clone(cte_type="7bit")
# With shorter lines, a long identifier would be encoded, and mail apps would lose the thread.
_HEADERS = _BODIES.clone(max_line_length=998)


@frozen
class Writing:
    text: str
    reply: str | None = None
    reply_all: bool = False
    to: list[str] = Factory(list)
    cc: list[str] = Factory(list)
    bcc: list[str] = Factory(list)
    subject: str | None = None
    attach: list[str] = Factory(list)
    account: str | None = None


def compose(account: Account, writing: Writing, original: Message | None) -> Letter:
    """This reads the attachments, so that what the owner is shown cannot change afterwards."""
    to, cc, bcc = _recipients(account, writing, original)
    subject = _subject(writing, original)
    text = well_formed(writing.text)
    files = _files(writing.attach)
    message = EmailMessage(_BODIES)
    message.set_content(text)
    for name, data in files:
        kind, encoding = mimetypes.guess_type(name)
        if kind is None or encoding or kind.startswith(("message/", "multipart/")):
            kind = "application/octet-stream"
        maintype, _, subtype = kind.partition("/")
        message.add_attachment(data, maintype=maintype, subtype=subtype, filename=name)
    local, _, domain = account.address.rpartition("@")
    message_id = f"<{os.urandom(16).hex()}@{domain}>"
    message["From"] = Address(account.name, local, domain)
    heads = {"To": ", ".join(to), "Cc": ", ".join(cc), "Subject": subject}
    threading = _threading(original) if original is not None else {}
    for name, value in (heads | {"Message-ID": message_id} | threading).items():
        if value:
            message[name] = value
    seen = {"From": account.address} | heads | {"Bcc": ", ".join(bcc)}
    lines = [f"{name}: {value}" for name, value in seen.items() if value]
    lines += (f"Attached: {name} ({len(data):,} bytes)" for name, data in files)
    shown = "\n".join([*lines, "", text])
    fingerprint = sha256(repr((shown, threading, [sha256(data) for _, data in files])))
    recipients = list(dict.fromkeys([*to, *cc, *bcc]))
    content = message.as_bytes(policy=_HEADERS).decode("ascii")
    return Letter(message_id, account.address, fingerprint, recipients, bcc, shown, content)


def for_recipients(letter: Letter) -> bytes:
    return f"Date: {format_datetime(now())}\r\n{letter.content}".encode()


def for_the_owner(letter: Letter) -> bytes:
    """The copy in Drafts or Sent, which alone says who gets a blind copy."""
    bcc = "Bcc: " + ",\r\n ".join(letter.bcc) + "\r\n" if letter.bcc else ""
    return bcc.encode() + for_recipients(letter)


def _recipients(
    account: Account, writing: Writing, original: Message | None
) -> tuple[list[str], list[str], list[str]]:
    to = _typed(writing.to)
    cc = _typed(writing.cc)
    if original is not None and not to:
        if parsing.is_automatic(original):
            raise EnsoError(
                "That message is a bounce or was sent by a program, so Enso does not answer it.",
                hint="To write to a person about it, name them with --to.",
            )
        to = _others(account, original, "Reply-To") or _others(account, original, "From")
        to = to or _others(account, original, "To") or [account.address]
    if original is not None and writing.reply_all:
        cc += _others(account, original, "To") + _others(account, original, "Cc")
    cc = [address for address in dict.fromkeys(cc) if address not in to]
    bcc = _typed(writing.bcc)
    if len(to + cc + bcc) > MAX_RECIPIENTS:
        raise EnsoError(f"A mail can have at most {MAX_RECIPIENTS} recipients.")
    return to, cc, bcc


def _typed(values: list[str]) -> list[str]:
    """Names are dropped, so that the owner sees nothing but where the mail will go."""
    addresses: list[str] = []
    for value in values:
        found = [address for _, address in getaddresses([value[:5000]]) if address]
        if not value.isprintable() or len(found) != value.count("@") or not found:
            raise EnsoError(f"{one_line(value, 80)!r} is not a mail address, or a list of them.")
        addresses += map(checked_address, found)
    return list(dict.fromkeys(addresses))


def _others(account: Account, original: Message, header: str) -> list[str]:
    found = (address for _, address in parsing.people(original, header))
    others = (checked_address(each) for each in found if each.lower() != account.address)
    return list(dict.fromkeys(others))


def _subject(writing: Writing, original: Message | None) -> str:
    subject = writing.subject or ""
    if not subject and original is not None:
        subject = parsing.header(original, "Subject", 500)
        if not subject.lower().startswith("re:"):
            subject = f"Re: {subject}"
    if re.search("[\x00-\x1f\x7f-\x9f\u2028\u2029]", subject) or len(subject) > 900:
        raise EnsoError("A subject is one line of up to 900 characters.")
    # An encoded word would be decoded on its way, into something that the owner has not seen.
    return well_formed(subject).replace("=?", "= ?").strip()


def _threading(original: Message) -> dict[str, str]:
    def plain(*headers: str) -> list[str]:
        return [id for id in parsing.identifiers(original, *headers) if "=?" not in id]

    line = plain("References", "In-Reply-To", "Message-ID")
    if len(line) > MAX_REFERENCES:
        line = [line[0], *line[1 - MAX_REFERENCES :]]
    return {"In-Reply-To": "".join(plain("Message-ID")[:1]), "References": " ".join(line)}


def _files(paths: list[str]) -> list[tuple[str, bytes]]:
    files = []
    size = 0
    for path in paths:
        target = resolved(path)
        if not target.is_file():
            raise EnsoError(f"{path} is not a file.")
        size += target.stat().st_size
        check_size("What is attached", size, MAX_ATTACHED)
        name = one_line(well_formed(Path(path).name)).replace("=?", "=_")
        files.append((name, target.read_bytes()))
    return files
