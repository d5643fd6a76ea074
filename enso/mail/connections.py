"""What IMAP and SMTP share: whom to trust, a thread to block in, and words for a failure."""

import ssl
from collections.abc import Callable
from typing import TypeVar

import trio

from enso.core.errors import EnsoError
from enso.core.redact import redact
from enso.core.text import one_line
from enso.mail.model import Account, Server
from enso.network.certificates import tls_context, trust_hint

CONNECT_SECONDS = 15
SILENCE_SECONDS = 90
R = TypeVar("R")


class SignInRefused(EnsoError):
    def __init__(self, account: Account, server: Server, words: str) -> None:
        super().__init__(
            f"{server.host} refused the sign-in of {account.user} ({_quoted(account, words)}).",
            hint=f"Most providers need an app password. Run: enso mail add {account.address}",
        )


async def in_thread(work: Callable[..., R], *args: object) -> R:
    """Cancelling leaves the thread behind. It is not one of the pool's, which chat needs."""
    own = trio.CapacityLimiter(1)
    return await trio.to_thread.run_sync(work, *args, abandon_on_cancel=True, limiter=own)


def context_for(account: Account) -> ssl.SSLContext:
    if not account.certificate:
        return tls_context()
    try:
        context = ssl.create_default_context(cadata=account.certificate)
    except (ssl.SSLError, TypeError, ValueError):
        raise EnsoError("The certificate to trust is not in PEM form.") from None
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def failure(account: Account, server: Server, error: Exception) -> EnsoError:
    if isinstance(error, ssl.SSLCertVerificationError):
        return EnsoError(
            f"The certificate of {server.host} is not trusted ({error.verify_message}).",
            hint=f"{trust_hint()} To trust a server's own, give `enso mail add` --certificate.",
        )
    words = _quoted(account, str(error) or type(error).__name__)
    return EnsoError(f"The mail server {server.host}:{server.port} failed ({words}).")


def _quoted(account: Account, words: str) -> str:
    return one_line(redact(words.replace(account.password, "[redacted]")), 200).rstrip(".")
