"""Handing one message to an account's SMTP server. These functions block."""

import base64
import smtplib
from collections.abc import Iterator
from contextlib import closing, contextmanager

from enso.core.errors import EnsoError
from enso.core.text import one_line
from enso.mail import connections
from enso.mail.connections import SignInRefused, context_for
from enso.mail.model import Account, Server

DATA_SECONDS = 300
_HELLO = "[127.0.0.1]"  # This machine's own name would be slow to find, and be shown to recipients.


class OutcomeUnknown(EnsoError):
    """The server may have taken the message."""


def try_signing_in(account: Account) -> None:
    with _signed_in(account):
        pass


def submit(account: Account, recipients: list[str], raw: bytes) -> dict[str, str]:
    """Send, and return the recipients that were refused, each with the reason.

    After any error but `OutcomeUnknown`, nobody has got the message.
    """
    with _signed_in(account) as client:
        code, words = client.mail(account.address)
        if code != 250:
            raise EnsoError(f"The server refused the sender ({_answer(code, words)}).")
        answers = {recipient: client.rcpt(recipient) for recipient in recipients}
        refused = {who: _answer(*said) for who, said in answers.items() if said[0] // 100 != 2}
        if len(refused) == len(answers):
            raise EnsoError(f"The server refused every recipient: {listed(refused)}.")
        _send_data(client, raw)
        return refused


def listed(refused: dict[str, str]) -> str:
    return ", ".join(f"{who} ({why})" for who, why in refused.items())


def _send_data(client: smtplib.SMTP, raw: bytes) -> None:
    assert client.sock
    client.sock.settimeout(DATA_SECONDS)
    try:
        code, words = client.data(raw)
    except smtplib.SMTPDataError as error:  # It said no before it had any of the message.
        raise EnsoError(f"The server refused the message ({error.smtp_code}).") from None
    except OSError:
        raise OutcomeUnknown("The connection broke before the server had answered.") from None
    if code // 100 == 5:
        raise EnsoError(f"The server refused the message ({_answer(code, words)}).")
    if code != 250:  # A server that relays says this when it does not know either.
        raise OutcomeUnknown(f"The server answered: {_answer(code, words)}.")


def _answer(code: int, words: bytes) -> str:
    return one_line(f"{code} {words.decode(errors='replace')}").rstrip(".")


@contextmanager
def _signed_in(account: Account) -> Iterator[smtplib.SMTP]:
    server = Server.parse(account.smtp, "smtp")
    context = context_for(account)
    where = (server.host, server.port, _HELLO)
    seconds = connections.CONNECT_SECONDS
    try:
        client: smtplib.SMTP
        if server.is_tls:
            client = smtplib.SMTP_SSL(*where, timeout=seconds, context=context)
        else:
            client = smtplib.SMTP(*where, timeout=seconds)
        with closing(client):  # Without QUIT, whose failure would pass for that of the message.
            assert client.sock
            client.sock.settimeout(connections.SILENCE_SECONDS)
            client.ehlo()
            if not server.is_tls:
                if not client.has_extn("starttls"):
                    raise EnsoError(f"{server.host} offers no STARTTLS, so it gets no password.")
                client.starttls(context=context)
                client.ehlo()
            _sign_in(client, account)
            yield client
    except smtplib.SMTPAuthenticationError as error:
        raise SignInRefused(account, server, f"SMTP {error.smtp_code}") from None
    except OSError as error:
        raise connections.failure(account, server, error) from None


def _sign_in(client: smtplib.SMTP, account: Account) -> None:
    """smtplib's own way takes only ASCII, and tries a wrong password once for each mechanism."""
    if "PLAIN" not in client.esmtp_features.get("auth", "").upper().split():
        if not (account.user + account.password).isascii():
            raise EnsoError("This server takes only a user and a password in ASCII.")
        client.login(account.user, account.password)
        return
    secret = base64.b64encode(f"\0{account.user}\0{account.password}".encode()).decode()
    code, words = client.docmd("AUTH", f"PLAIN {secret}")
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, words)
