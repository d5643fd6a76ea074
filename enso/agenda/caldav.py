"""The little of CalDAV (RFC 4791) that Enso needs, and fetching a feed."""

import re
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import trio
from attrs import frozen

from enso.agenda.connection import Connection, NoAnswer, Refused
from enso.agenda.model import DAY, Document, Span, key_of
from enso.agenda.text import visible
from enso.core.errors import EnsoError
from enso.core.text import one_line

_SPACES = {"d": "DAV:", "c": "urn:ietf:params:xml:ns:caldav"}
_DECLARED = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in _SPACES.items())
_NOT_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")  # Servers pass these on from events.
_OF_A_CALENDAR = (
    "d:resourcetype",
    "d:displayname",
    "d:current-user-privilege-set",
    "c:supported-calendar-component-set",
)
_QUERY = f"""<c:calendar-query {_DECLARED}><d:prop><c:calendar-data/></d:prop><c:filter>
<c:comp-filter name="VCALENDAR"><c:comp-filter name="VEVENT">
<c:time-range start="{{:%Y%m%dT%H%M%SZ}}" end="{{:%Y%m%dT%H%M%SZ}}"/>
</c:comp-filter></c:comp-filter></c:filter></c:calendar-query>"""


class Conflict(Exception):
    """The resource is no longer as it was read, so nothing was written."""


@frozen
class Collection:
    """One calendar. Its `name` begins with its account's, as in `work/Holidays`."""

    name: str
    url: str
    is_writable: bool


@frozen
class Resource:
    """An event or a whole series as the server has it. `text` is None if there is none."""

    url: str
    text: str | None = None
    etag: str = ""


@frozen
class Entry:
    """What a server says about one address."""

    url: str
    element: Element

    def all(self, path: str) -> list[Element]:
        return self.element.findall(f"d:propstat/d:prop/{path}", _SPACES)

    def texts(self, path: str) -> list[str]:
        return [each.text.strip() for each in self.all(path) if each.text and each.text.strip()]


async def properties(server: Connection, url: str, *names: str, depth: int = 0) -> list[Entry]:
    wanted = "".join(f"<{name}/>" for name in names)
    body = f"<d:propfind {_DECLARED}><d:prop>{wanted}</d:prop></d:propfind>"
    return await _ask(server, "PROPFIND", url, body, depth)


async def collections(server: Connection, account: str, url: str) -> list[Collection]:
    """The calendar at this address, or those directly below it. Lists of tasks are left out."""
    for depth in (0, 1):
        entries = await properties(server, url, *_OF_A_CALENDAR, depth=depth)
        found = [_collection(account, entry) for entry in entries if _holds_events(entry)]
        if found:
            return sorted(found, key=lambda each: (each.name, each.url))
    return []


async def documents(server: Connection, collection: Collection, span: Span) -> list[Document]:
    """All that may meet the span. It is widened, as a server may take any date for one in UTC."""
    body = _QUERY.format(span.start - DAY, span.end + DAY)
    found = []
    for entry in await _ask(server, "REPORT", collection.url, body, depth=1):
        path = path_of(entry.url)
        if path.rstrip("/") == path_of(collection.url).rstrip("/"):
            continue
        # Some servers only name the resources.
        text = "".join(entry.texts("c:calendar-data")) or (await read(server, entry.url)).text
        if text is not None:
            found.append(Document(collection.name, text, path))
    return sorted(found, key=lambda document: document.path)


async def feed(server: Connection, account: str, url: str) -> Document:
    text = server.expect(await server.send("GET", url), 200).text.strip()
    if not text.upper().startswith("BEGIN:VCALENDAR"):
        raise Refused(f"{server.host} did not answer with a calendar.")
    return Document(account, text)


async def locate(server: Connection, collection: Collection, key: str) -> str | None:
    """The address of the resource with this key. It lists them, as iCloud refuses UID queries."""
    entries = await properties(server, collection.url, "d:getetag", depth=1)
    return next((each.url for each in entries if key_of(path_of(each.url)) == key), None)


async def read(server: Connection, url: str) -> Resource:
    # Apache changes the ETag of what it compresses, and then refuses that in If-Match.
    answer = await server.send("GET", url, headers={"Accept-Encoding": "identity"})
    if server.expect(answer, 200, 404, 410).status != 200:
        return Resource(url)
    return Resource(url, answer.text, answer.headers.get("etag", ""))


async def replace(server: Connection, old: Resource, text: str | None) -> Resource:
    """Write the resource, or delete it for None, if it is still as it was read."""
    if old.text is None:
        headers = {"If-None-Match": "*"}
    elif old.etag and old.etag.isascii():
        headers = {"If-Match": old.etag.removeprefix("W/")}  # A weak one never matches.
    else:
        raise EnsoError(f"{server.host} gives no ETag, so a write could undo someone else's.")
    if text is None:
        answer = await server.send("DELETE", old.url, headers=headers)
    else:
        headers["Content-Type"] = "text/calendar; charset=utf-8"
        answer = await server.send("PUT", old.url, text, headers)
    if answer.status == 412:
        raise Conflict
    if answer.status in (500, 502, 504):
        raise NoAnswer(f"{server.host} failed with HTTP {answer.status}.")
    server.expect(answer, 200, 201, 204)
    written = Resource(old.url, text, answer.headers.get("etag", ""))
    return written if text is None else await _as_stored(server, written)


def path_of(url: str) -> str:
    """Servers differ, even from one answer to the next, in what they escape."""
    return unquote(urlsplit(url).path)


async def _as_stored(server: Connection, written: Resource) -> Resource:
    """A server may rewrite what it is given. Someone else's edit is not taken for that."""
    try:
        stored = await read(server, written.url)
    except EnsoError:
        return written
    if stored.text is not None and written.etag in ("", stored.etag):
        return stored
    return written


async def _ask(server: Connection, method: str, url: str, body: str, depth: int) -> list[Entry]:
    headers = {"Depth": str(depth), "Content-Type": "application/xml; charset=utf-8"}
    answer = server.expect(await server.send(method, url, body, headers), 207)
    try:
        root = await trio.to_thread.run_sync(ElementTree.fromstring, _NOT_XML.sub(b"", answer.body))
    except (ElementTree.ParseError, LookupError, ValueError):
        raise Refused(f"{server.host} did not answer as a CalDAV server does.") from None
    return [
        Entry(server.resolve(answer.url, each.findtext("d:href", "", _SPACES)), each)
        for each in root.findall("d:response", _SPACES)
    ]


def _holds_events(entry: Entry) -> bool:
    kinds = [each.get("name") for each in entry.all("c:supported-calendar-component-set/c:comp")]
    return bool(entry.all("d:resourcetype/c:calendar")) and (not kinds or "VEVENT" in kinds)


def _collection(account: str, entry: Entry) -> Collection:
    names = entry.texts("d:displayname") or [path_of(entry.url).rstrip("/").rpartition("/")[2]]
    granted = entry.all("d:current-user-privilege-set/d:privilege/*")
    rights = {each.tag.removeprefix("{DAV:}") for each in granted}
    is_writable = not rights or not rights.isdisjoint({"all", "write", "write-content", "bind"})
    name = f"{account}/{one_line(visible(names[0]), 60)}"
    return Collection(name, entry.url.rstrip("/") + "/", is_writable)
