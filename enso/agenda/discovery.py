"""Finding out what an address is, and where its calendars are."""

from urllib.parse import unquote, urlsplit

from attrs import evolve

from enso.agenda import caldav
from enso.agenda.connection import Connection, Elsewhere, Refused, SignInRefused, connected
from enso.agenda.model import Account
from enso.core.errors import EnsoError
from enso.core.redact import keep_secret

_OAUTH_ONLY = {
    "apidata.googleusercontent.com": "Google",
    "calendar.google.com": "Google",
    "outlook.live.com": "Microsoft",
    "outlook.office.com": "Microsoft",
    "outlook.office365.com": "Microsoft",
}


def as_given(address: str, user: str, password: str) -> Account:
    """The account as it was typed, with any credentials taken out of its address."""
    address = address.strip()
    try:
        parts = urlsplit(address if "://" in address else f"https://{address}")
    except ValueError:
        raise EnsoError("The calendar's address is not valid.") from None
    user = user or unquote(parts.username or "")
    password = password or unquote(parts.password or "")
    keep_secret(password)
    if password and not user:
        raise EnsoError("A password needs its user.", hint="Add --user.")
    provider = _OAUTH_ONLY.get(parts.hostname or "")
    if provider and not parts.path.endswith(".ics"):
        raise EnsoError(
            f"{provider} lets programs into its calendars only with OAuth.",
            hint="To read one, give its secret iCalendar address, which ends in .ics. "
            "To change it too, connect an MCP server for it: enso mcp add",
        )
    scheme = "https" if parts.scheme in ("webcal", "webcals") else parts.scheme
    url = parts._replace(scheme=scheme, netloc=parts.netloc.rpartition("@")[2], fragment="")
    return Account(url=url.geturl(), user=user, password=password)


async def discover(given: Account) -> Account:
    """Try the address as CalDAV, then as a feed, and then its host's well-known address."""
    refusals = []
    for attempt in (_as_caldav, _as_feed, _from_well_known):
        try:
            return await attempt(given)
        except Refused as refusal:
            refusals.append(refusal)
    for kind in (SignInRefused, Elsewhere):
        for each in refusals:
            if isinstance(each, kind):
                raise each
    raise EnsoError(
        f"Enso found no calendar there. {refusals[0].message}",
        hint="Give a CalDAV address with --user, or an iCalendar address.",
    )


async def _as_caldav(given: Account) -> Account:
    async with connected(given) as server:
        principal = await _link(server, given.url, "d:current-user-principal") or given.url
        url = given.url
        if not await caldav.collections(server, "", url):
            url = await _link(server, principal, "c:calendar-home-set") or url
            if not await caldav.collections(server, "", url):
                raise Refused(f"{server.host} has none for this user.")
        features = (await server.send("OPTIONS", url)).headers.get("dav", "")
        return evolve(
            given,
            url=url,
            addresses=await _addresses(server, principal, given.user),
            sends_invitations="calendar-auto-schedule" in features,
        )


async def _as_feed(given: Account) -> Account:
    account = evolve(given, url="", feed=given.url)
    async with connected(account) as server:
        await caldav.feed(server, "", account.feed)
    keep_secret(account.feed)
    return account


async def _from_well_known(given: Account) -> Account:
    url = urlsplit(given.url)._replace(path="/.well-known/caldav", query="").geturl()
    return await _as_caldav(evolve(given, url=url))


async def _link(server: Connection, url: str, name: str) -> str | None:
    for entry in await caldav.properties(server, url, name):
        for reference in entry.texts(f"{name}/d:href"):
            return server.resolve(entry.url, reference)
    return None


async def _addresses(server: Connection, principal: str, user: str) -> list[str]:
    name = "c:calendar-user-address-set"
    entries = await caldav.properties(server, principal, name)
    links = [link.lower() for entry in entries for link in entry.texts(f"{name}/d:href")]
    found = [link.removeprefix("mailto:") for link in links if link.startswith("mailto:")]
    if "@" in user and not found:
        return [user.lower()]
    return sorted(found, key=lambda address: address != user.lower())
