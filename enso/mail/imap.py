"""One connection to an account's folders. Its methods block, so call them through `do`."""

import imaplib
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import UTC, datetime
from email.message import Message
from functools import cached_property
from typing import Any, TypeVar

import trio
from attrs import evolve, frozen
from imapclient import IMAPClient, SocketTimeout  # type: ignore[import-untyped]
from imapclient.exceptions import LoginError  # type: ignore[import-untyped]
from imapclient.imapclient import _literal  # type: ignore[import-untyped]

from enso.core.errors import EnsoError
from enso.core.files import sha256
from enso.core.text import one_line
from enso.mail import connections, parsing
from enso.mail.connections import SignInRefused, context_for, in_thread
from enso.mail.model import INBOX, Account, Location, Server
from enso.mail.query import Terms

PAGE = 10_000  # Messages that one search looks at. imaplib refuses an answer of over 1 MB.
SEEN = "\\Seen"
FLAGGED = "\\Flagged"
_FIELDS = (
    "From To Cc Reply-To Subject Message-ID In-Reply-To References Auto-Submitted Return-Path "
    "Content-Type"
)
# The names of each special folder, for a server that does not mark them. The first is made.
_USUAL_NAMES = {
    "archive": ("Archive", "Archives"),
    "drafts": ("Drafts", "Draft"),
    "sent": ("Sent", "Sent Messages", "Sent Items", "Sent Mail"),
    "trash": ("Trash", "Deleted Messages", "Deleted Items", "Bin"),
    "junk": ("Junk", "Spam", "Junk E-mail", "Bulk"),
}
R = TypeVar("R")


class Gone(EnsoError):
    def __init__(self) -> None:
        super().__init__(
            "That message is no longer where Enso saw it.", hint="Find it again: enso mail search"
        )


@frozen
class Fetched:
    location: Location
    flags: set[str]
    arrived: datetime
    size: int
    message: Message

    @property
    def fingerprint(self) -> str:
        """What stays the same when the message is moved."""
        heads = [self.message.get(name, "") for name in ("Message-ID", "From", "Subject")]
        return sha256(repr((heads, self.arrived.timestamp(), self.size)))


@frozen
class Folder:
    """A folder, as it was when it was opened."""

    name: str
    validity: int
    size: int
    next_uid: int


@asynccontextmanager
async def opened(account: Account) -> AsyncIterator["Mailbox"]:
    mailbox = Mailbox(account)
    try:
        await mailbox.do(mailbox.connect)
        yield mailbox
    finally:
        mailbox.hang_up()


class Mailbox:
    _client: Any = None

    def __init__(self, account: Account) -> None:
        self.account = account
        self._server = Server.parse(account.imap, "imap")

    async def do(self, work: Callable[..., R], *args: object) -> R:
        with self._explained():
            return await in_thread(work, *args)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except LoginError as error:
            raise SignInRefused(self.account, self._server, str(error)) from None
        except (OSError, imaplib.IMAP4.error, UnicodeError) as error:
            raise connections.failure(self.account, self._server, error) from None

    def connect(self) -> None:
        account = self.account
        server = self._server
        context = context_for(account)
        timeout = SocketTimeout(connections.CONNECT_SECONDS, connections.SILENCE_SECONDS)
        self._client = IMAPClient(
            server.host, server.port, ssl=server.is_tls, ssl_context=context, timeout=timeout
        )
        self._client.normalise_times = False
        self._client._imap.debug = 0  # It would hand whole messages to the logger.
        if not server.is_tls:
            if not self._client.has_capability("STARTTLS"):
                raise EnsoError(f"{server.host} offers no STARTTLS, so it gets no password.")
            self._client.starttls(context)
        if (account.user + account.password).isascii():
            self._client.login(account.user, account.password)
        else:
            self._client.plain_login(account.user, account.password)

    def hang_up(self) -> None:
        """Never blocks, and ends the wait of a thread that was left behind."""
        if self._client is not None:
            with suppress(OSError):
                socket.socket.shutdown(self._client.socket(), socket.SHUT_RDWR)
            self._client.socket().close()

    @cached_property
    def folders(self) -> dict[str, str]:
        """Each folder's role, such as `sent` or `all`, by its name. Most have none."""
        roles = {INBOX: "inbox"}
        last_names = {}
        for flags, delimiter, name in self._client.list_folders():
            marks = {flag.decode().lower().lstrip("\\") for flag in flags}
            if not marks & {"noselect", "nonexistent"} and name.upper() != INBOX:
                special = marks & {*_USUAL_NAMES, "all", "flagged", "important"}
                roles[name] = min(special, default="")
                last_names[name.removeprefix(INBOX + (delimiter or b"").decode()).lower()] = name
        for role, usual in _USUAL_NAMES.items():
            for name in filter(None, (last_names.get(each.lower()) for each in usual)):
                if role not in roles.values() and not roles[name]:
                    roles[name] = role
        return roles

    def with_role(self, *roles: str) -> list[str]:
        return [name for role in roles for name, has in self.folders.items() if has == role]

    def special(self, role: str) -> str:
        """The folder with this role, which is made if there is none."""
        # Where one folder holds all mail, a message is archived by leaving the inbox for it.
        for name in self.with_role(role, *(["all"] if role == "archive" else [])):
            return name
        name = _USUAL_NAMES[role][0]
        if self._client.has_capability("NAMESPACE"):
            name = self._client.namespace().personal[0][0] + name
        self._client.create_folder(name)
        self._client.subscribe_folder(name)
        self.folders[name] = role
        return name

    def named(self, name: str) -> str:
        """The folder that someone means by its name, in any case, or by its role."""
        if name in self.folders:
            return name
        alike = [each for each in self.folders if each.casefold() == name.casefold()]
        for each in [*alike, *(self.with_role(name.lower()) if name else [])]:
            return each
        raise EnsoError(
            f"{self.account.address} has no folder {one_line(name, 80)}.",
            hint="See them: enso mail folders",
        )

    def open(self, folder: str, *, to_write: bool = False) -> Folder:
        """A folder is never closed, since CLOSE would expunge whatever is marked as deleted."""
        found = self._client.select_folder(folder, readonly=not to_write)
        size = found[b"EXISTS"]
        next_uid = found.get(b"UIDNEXT") or max(self._search([b"UID", b"*"]), default=0) + 1
        return Folder(folder, found[b"UIDVALIDITY"], size, next_uid)

    def newest(self, folder: Folder, terms: Terms, limit: int) -> list[int]:
        """The highest UIDs that match in the open folder. The server does the searching."""
        uids: list[int] = []
        for last in range(folder.size, 0, -PAGE):
            uids += self._search([b"%d:%d" % (max(1, last - PAGE + 1), last), *terms])
            if len(uids) >= limit:
                break
        return sorted(uids)[-limit:]

    def between(self, first: int, end: int, terms: Terms) -> list[int]:
        """The UIDs that match, from `first` and below `end`."""
        if first >= end:  # The server would turn the range around.
            return []
        return sorted(self._search([b"UID", b"%d:%d" % (first, end - 1), *terms]))

    def _search(self, terms: Terms) -> list[int]:
        """IMAPClient's own search misquotes, so that a term could hang it or add a command."""
        words = [_literal(x.encode()) if isinstance(x, str) else x for x in terms]
        charset = [] if all(map(bytes.isascii, words)) else [b"CHARSET", b"UTF-8"]
        lines = self._client._raw_command_untagged(b"SEARCH", [*charset, *words, b"UNDELETED"])
        return [int(uid) for line in lines for uid in (line or b"").split() if uid.isdigit()]

    def fetch(self, folder: Folder, uids: list[int], size: int = 0) -> list[Fetched]:
        """The first `size` bytes of messages in the open folder, or else their main headers."""
        part = f"BODY.PEEK[]<0.{size}>" if size else f"BODY.PEEK[HEADER.FIELDS ({_FIELDS})]"
        answers = self._client.fetch(uids, ["FLAGS", "INTERNALDATE", "RFC822.SIZE", part])
        found = []
        for uid, data in sorted(answers.items()):
            raw = next((value for key, value in data.items() if key.startswith(b"BODY[")), None)
            flags = {flag.decode(errors="replace") for flag in data.get(b"FLAGS", ())}
            if raw is not None and "\\Deleted" not in flags:
                location = Location(self.account.address, folder.name, folder.validity, uid)
                arrived = (data.get(b"INTERNALDATE") or datetime.now(UTC)).astimezone(UTC)
                whole = data.get(b"RFC822.SIZE", 0)
                found.append(Fetched(location, flags, arrived, whole, parsing.parse(raw)))
        return found

    def get(self, location: Location, size: int = 0, to_write: bool = False) -> Fetched:
        """Open a message's folder and fetch it. Servers accept a missing UID without a word."""
        if location.folder not in self.folders:
            raise Gone
        folder = self.open(location.folder, to_write=to_write)
        if folder.validity == location.validity:
            for fetched in self.fetch(folder, [location.uid], size):
                return fetched
        raise Gone

    def find(self, folder: str, message_id: str) -> Location | None:
        where = self.open(folder)
        for uid in self.newest(where, [b"HEADER", b"Message-ID", message_id], 1):
            return Location(self.account.address, folder, where.validity, uid)
        return None

    def append(self, role: str, raw: bytes, message_id: str) -> Location | None:
        """Put a message in a special folder, unless it is there already."""
        folder = self.special(role)
        there = self.find(folder, message_id)
        if there is None:
            self._client.append(folder, raw, [SEEN, "\\Draft"] if role == "drafts" else [SEEN])
        return there or self._told("APPENDUID", folder) or self.find(folder, message_id)

    def move(self, location: Location, folder: str) -> Location:
        """Move a message and return where it is now. No other message is touched."""
        client = self._client
        fetched = self.get(location, to_write=True)
        if client.has_capability("MOVE"):
            client.move([location.uid], folder)
        elif client.has_capability("UIDPLUS"):
            client.copy([location.uid], folder)
        else:
            raise EnsoError(f"{self._server.host} cannot move one message without risk to others.")
        moved = self._told("COPYUID", folder)
        if not client.has_capability("MOVE"):
            client.add_flags([location.uid], ["\\Deleted"])
            client.uid_expunge([location.uid])
        # Without a UID the id leads nowhere, and a search gives the message a new one.
        return moved or self._twin(fetched, folder) or evolve(location, folder=folder, validity=0)

    def _twin(self, fetched: Fetched, folder: str) -> Location | None:
        message_id = parsing.message_id(fetched.message)
        return self.find(folder, message_id) if message_id else None

    def _told(self, code: str, folder: str) -> Location | None:
        """Where the server has said that it put a message, if it has."""
        for answer in self._client._imap.untagged_responses.pop(code, [])[-1:]:
            validity, *_, uid = answer.split()
            return Location(self.account.address, folder, int(validity), int(uid))
        return None

    def set_flag(self, location: Location, flag: str, is_on: bool) -> bool:
        """Returns whether that changed anything."""
        if (flag in self.get(location, to_write=True).flags) == is_on:
            return False
        change = self._client.add_flags if is_on else self._client.remove_flags
        change([location.uid], [flag])
        return True

    async def wait_for_news(self, until: trio.CancelScope, poll: float) -> None:
        """Wait until the open folder may have changed, or `until` is cancelled.

        A closed connection is readable too, and then fails as the wait is ended.
        """
        client = self._client
        can_idle = await self.do(client.has_capability, "IDLE")
        if can_idle:
            await self.do(client.idle)
        # What came since the folder was opened has been announced already, and will not be again.
        sizes = client._imap.untagged_responses.get("EXISTS", [])
        if len(sizes) <= 1 and not await self.do(self._has_unread_bytes):
            with until:
                if can_idle:
                    await trio.lowlevel.wait_readable(client.socket())
                else:
                    await trio.sleep(poll)
        if can_idle:
            await self.do(client.idle_done)

    def _has_unread_bytes(self) -> bool:
        """Whether news has been read into a buffer, where a wait on the socket would not see it."""
        connection = self._client.socket()
        connection.setblocking(False)
        try:
            imap = self._client._imap
            return bool(getattr(imap, "_readbuf", None) or imap.file.peek(1))
        except (BlockingIOError, ssl.SSLWantReadError):
            return False
        finally:
            connection.settimeout(connections.SILENCE_SECONDS)
