"""Searching and reading. Nothing here changes a message, not even to mark it as read."""

import re
from datetime import tzinfo

from attrs import evolve

from enso.core.errors import check_size
from enso.core.text import one_line
from enso.mail import parsing, query
from enso.mail.imap import FLAGGED, SEEN, Fetched, Mailbox
from enso.mail.model import Attachment, Location, Mail
from enso.mail.query import Terms

MAX_MESSAGE = 64 * 1024 * 1024  # Bytes.
GLIMPSE = 512 * 1024  # Bytes that are fetched of a message that nobody has asked for by its id.
SHORT = 4000  # Characters of text.
IN_THREAD = 1000
FULL = 100_000
MAX_THREAD = 10
MAX_PEOPLE = 20


def search(mailbox: Mailbox, folder: str | None, terms: Terms, limit: int) -> list[Fetched]:
    """The newest matches in a folder, or else in all but Drafts, Junk and Trash."""
    if folder:
        folders = [mailbox.named(folder)]
    elif mailbox.with_role("all"):
        folders = mailbox.with_role("inbox", "all")
    else:
        folders = mailbox.with_role("inbox", "archive", "sent", "")
    return _search(mailbox, folders, terms, limit)


def _search(mailbox: Mailbox, folders: list[str], terms: Terms, limit: int) -> list[Fetched]:
    """Where labels are folders, a message is in several. It is given as in the first."""
    found: list[Fetched] = []
    for name in dict.fromkeys(folders):
        known = {each.fingerprint for each in found}
        folder = mailbox.open(name)
        fetched = mailbox.fetch(folder, mailbox.newest(folder, terms, limit))
        found += (each for each in fetched if each.fingerprint not in known)
    return newest_first(found)[:limit]


def newest_first(found: list[Fetched]) -> list[Fetched]:
    return sorted(found, key=lambda each: (each.arrived, each.location.uid), reverse=True)


def whole(mailbox: Mailbox, location: Location) -> Fetched:
    check_size("The message", mailbox.get(location).size, MAX_MESSAGE)
    return mailbox.get(location, MAX_MESSAGE)


def thread_of(mailbox: Mailbox, fetched: Fetched) -> list[Fetched]:
    """The latest other messages of its thread, oldest first."""
    known = parsing.identifiers(fetched.message, "References", "In-Reply-To", "Message-ID")
    if not known:
        return []
    choices: list[Terms] = [[b"HEADER", b"Message-ID", id] for id in known[-MAX_THREAD:]]
    for id in {known[0], known[-1]}:
        choices += [[b"HEADER", b"References", id], [b"HEADER", b"In-Reply-To", id]]
    elsewhere = mailbox.with_role("all") or mailbox.with_role("archive", "sent")
    folders = [fetched.location.folder, *mailbox.with_role("inbox"), *elsewhere]
    found = _search(mailbox, folders, query.any_of(choices), MAX_THREAD)
    others = (each for each in reversed(found) if each.fingerprint != fetched.fingerprint)
    return [mailbox.get(each.location, GLIMPSE) for each in others]


def summary(fetched: Fetched, id: str) -> Mail:
    def people(name: str) -> list[str]:
        found = parsing.people(fetched.message, name)
        shown = [f"{who} <{address}>" if who else address for who, address in found[:MAX_PEOPLE]]
        return shown + [f"and {len(found) - MAX_PEOPLE} more"] * (len(found) > MAX_PEOPLE)

    return Mail(
        id,
        fetched.location.account,
        fetched.location.folder,
        fetched.arrived,
        ", ".join(people("From")),
        people("To"),
        people("Cc"),
        parsing.header(fetched.message, "Subject"),
        unread=SEEN not in fetched.flags,
        flagged=FLAGGED in fetched.flags,
        automatic=parsing.is_automatic(fetched.message),
    )


def with_text(fetched: Fetched, id: str, limit: int) -> Mail:
    text = parsing.body(fetched.message, links=limit == FULL)
    if limit == IN_THREAD:  # What it quotes is in the thread already.
        text = re.sub(r"(?m)^>.*\n?", "", text).strip()
    if len(text) > limit:
        way = "" if limit == FULL else f" See them: enso mail read {id} --full"
        text = f"{text[:limit]}\n[{len(text) - limit:,} more characters.{way}]"
    attachments = [
        Attachment(
            number,
            parsing.filename(part),
            one_line(part.get_content_type(), 80),
            len(parsing.content(part)),
        )
        for number, part in enumerate(parsing.attachments(fetched.message)[:100], 1)
    ]
    return evolve(summary(fetched, id), text=text, attachments=attachments)


def written_out(mail: Mail, zone: tzinfo) -> str:
    """A message as an agent reads it. Whoever shows this marks it as data."""
    heads = {
        "Id": f"{mail.id} (in {mail.folder} of {mail.account})",
        "Date": f"{mail.date.astimezone(zone):%Y-%m-%d %H:%M}",
        "From": mail.sender,
        "To": ", ".join(mail.to),
        "Cc": ", ".join(mail.cc),
        "Subject": mail.subject,
        "Automatic": "yes, so do not answer it" if mail.automatic else "",
    }
    for each in mail.attachments:
        heads[f"Attachment {each.number}"] = f"{each.name} ({each.type}, {each.size:,} bytes)"
    lines = [f"{name}: {value}" for name, value in heads.items() if value]
    return "\n".join([*lines, "", mail.text])
