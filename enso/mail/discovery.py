"""Finding an address's servers, and what its provider wants for a password."""

from contextlib import suppress
from xml.etree import ElementTree

from attrs import evolve, frozen

from enso.core.errors import EnsoError
from enso.mail.model import Account, Server
from enso.network.download import download

SECONDS = 6
MAX_DOCUMENT = 100_000


@frozen
class Settings:
    imap: str
    smtp: str
    user: str = ""
    advice: str = ""


_GMAIL = Settings(
    "imaps://imap.gmail.com:993",
    "smtps://smtp.gmail.com:465",
    advice="Turn on two-step verification, and make an app password at "
    "https://myaccount.google.com/apppasswords",
)
_ICLOUD = Settings(
    "imaps://imap.mail.me.com:993",
    "smtp://smtp.mail.me.com:587",
    advice="Make an app-specific password under Sign-In and Security at https://account.apple.com",
)
_FASTMAIL = Settings(
    "imaps://imap.fastmail.com:993",
    "smtps://smtp.fastmail.com:465",
    advice="Make an app password under Settings, Privacy & Security. The Basic plan has none.",
)
_YAHOO = Settings(
    "imaps://imap.mail.yahoo.com:993",
    "smtps://smtp.mail.yahoo.com:465",
    advice="Make an app password at https://login.yahoo.com/account/security",
)
_PROTON = Settings(
    "imap://127.0.0.1:1143",
    "smtp://127.0.0.1:1025",
    advice="Run Proton Bridge, which needs a paid plan, and use the password that it shows. "
    "Export its TLS certificate in its settings, and name that file with --certificate.",
)
_PRESETS = {
    **dict.fromkeys(("gmail.com", "googlemail.com"), _GMAIL),
    **dict.fromkeys(("icloud.com", "me.com", "mac.com"), _ICLOUD),
    **dict.fromkeys(("fastmail.com", "fastmail.fm"), _FASTMAIL),
    **dict.fromkeys(("yahoo.com", "yahoo.co.uk", "ymail.com"), _YAHOO),
    **dict.fromkeys(("proton.me", "protonmail.com", "pm.me"), _PROTON),
}
_MICROSOFT = ("outlook.com", "hotmail.com", "hotmail.co.uk", "live.com", "msn.com")
_OAUTH_HOSTS = ("outlook.office365.com", "imap-mail.outlook.com")


async def discover(address: str) -> Settings:
    domain = address.rpartition("@")[2]
    if domain in _MICROSOFT:
        raise _only_oauth(domain)
    if domain in _PRESETS:
        return evolve(_PRESETS[domain], user=address)
    for url in (
        f"https://autoconfig.{domain}/mail/config-v1.1.xml",
        f"https://{domain}/.well-known/autoconfig/mail/config-v1.1.xml",
        f"https://autoconfig.thunderbird.net/v1.1/{domain}",
    ):
        document = b""
        with suppress(EnsoError):
            document = await download(url, MAX_DOCUMENT, SECONDS, redirects=True)
        found = settings_in(document, address)
        if found:
            return found
    raise EnsoError(
        f"The mail servers of {domain} were not found.",
        hint="Name them with --imap imaps://HOST:993 --smtp smtps://HOST:465",
    )


def settings_in(document: bytes, address: str) -> Settings | None:
    """The first encrypted servers that take a password, in an autoconfig document."""
    try:
        root = ElementTree.fromstring(document)
    except (ElementTree.ParseError, LookupError, ValueError):
        return None
    imap = _server_in(root, "imap", address)
    smtp = _server_in(root, "smtp", address)
    if imap is None or smtp is None:
        return None
    check_takes_passwords(imap[0])
    return Settings(imap[0], smtp[0], imap[1], advice_for(imap[0]))


def _server_in(root: ElementTree.Element, protocol: str, address: str) -> tuple[str, str] | None:
    """A server's URL, and the user's name there."""
    local, _, domain = address.rpartition("@")

    def text(server: ElementTree.Element, key: str) -> str:
        value = server.findtext(key, "").strip().replace("%EMAILADDRESS%", address)
        return value.replace("%EMAILLOCALPART%", local).replace("%EMAILDOMAIN%", domain)

    schemes = {"SSL": f"{protocol}s", "STARTTLS": protocol}
    servers = root.findall(f".//*[@type='{protocol}']")
    encrypted = [server for server in servers if text(server, "socketType") in schemes]
    for server in encrypted:
        if {way.text for way in server.findall("authentication")} != {"OAuth2"}:
            scheme = schemes[text(server, "socketType")]
            url = f"{scheme}://{text(server, 'hostname')}:{text(server, 'port')}"
            return url, text(server, "username") or address
    if encrypted:
        raise _only_oauth(domain)
    return None


def advice_for(imap: str) -> str:
    return next((each.advice for each in _PRESETS.values() if each.imap == imap), "")


def check_takes_passwords(imap: str) -> None:
    host = Server.parse(imap, "imap").host
    if host in _OAUTH_HOSTS:
        raise _only_oauth(host)


def files_its_own_copy(account: Account) -> bool:
    """Whether the provider puts what is sent in the Sent folder, perhaps a little later."""
    server = Server.parse(account.smtp, "smtp")
    hosts = ("smtp.gmail.com", "smtp.googlemail.com", "smtp.office365.com", "smtp-mail.outlook.com")
    return server.host in hosts or (account.imap, account.smtp) == (_PROTON.imap, _PROTON.smtp)


def _only_oauth(provider: str) -> EnsoError:
    return EnsoError(
        f"{provider} allows only OAuth, and Enso's mail signs in with a password.",
        hint="Connect an MCP server for that provider instead: enso mcp add",
    )
