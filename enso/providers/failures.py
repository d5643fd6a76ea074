"""Giving a failure its true name, and saying it in one plain sentence with the fix."""

import re

from enso.core.redact import redact
from enso.core.text import one_line, printable
from enso.providers.launch import Cli
from enso.providers.model import Failed, FailureKind

_STATUS_IN_WORDS = re.compile(
    r"(?i)(?:^|\(|\b(?:status(?: code)?|http|error|code):? )([45]\d\d)(?![\w.,]\w)"
)
# The first that matches counts, so a limit that mentions an API key is still a limit.
_PHRASES: dict[FailureKind, str] = {
    "unknown_session": r"no (conversation|rollout) found|not found locally|session not found",
    "unusable_session": (
        r"out of room in the model.s context|context.(window|length).exceeded|prompt is too long"
        r"|exceeds the context window|maximum (context|prompt) length"
        r"|encrypted.content.*could not be|invalid_encrypted_content|invalid .?signature.? in"
    ),
    "rate_limit": (
        r"rate.?limit|usage limit|hit your .*limit|limit reached|quota|credit balance"
        r"|out of (extra usage|credits)|insufficient (credits|balance)|too many requests"
    ),
    "signed_out": (
        r"unauthori[sz]ed|not (logged|signed) in|authenticat|api.key|sign in|log ?in again|/login"
        r"|(login|token) (has |is |was )?(expired|revoked)|could not be refreshed"
    ),
    "outage": (
        r"overloaded|high demand|at capacity|unable to connect|stream disconnected|reconnecting"
        r"|connection (error|refused|reset|failed)|timed out|service unavailable|bad gateway"
        r"|internal server error|fetch failed|error sending request|econn|enotfound|eai_again"
    ),
}


def classify(failed: Failed, signalled: FailureKind | None = None) -> FailureKind:
    """Believe the CLI's own fields first, then the HTTP status, and its words last."""
    return failed.kind or signalled or kind_of_status(failed.status) or kind_of_words(failed.detail)


def kind_of_status(status: int | None) -> FailureKind | None:
    if status == 401:
        return "signed_out"
    if status in (402, 429):
        return "rate_limit"
    if status is not None and (status == 408 or 500 <= status <= 599):
        return "outage"
    return None


def kind_of_words(detail: str) -> FailureKind:
    words = printable(detail[:4000])
    quoted = _STATUS_IN_WORDS.search(words)
    by_status = kind_of_status(int(quoted[1])) if quoted else None
    if by_status:
        return by_status
    for kind, phrases in _PHRASES.items():
        if re.search(phrases, words, re.IGNORECASE):
            return kind
    return "other"


def explain(provider: Cli, kind: FailureKind, detail: str, *, resets: bool = False) -> str:
    """`resets` says that the time is known at which a limit ends, which the caller will add."""
    title = provider.title
    said = one_line(redact(printable(detail)), 300).rstrip(".")
    match kind:
        case "missing":
            return (
                f"{title} could not be started ({said}): install it, or point Enso at it with "
                f"`enso config set providers.{provider.name}.path PATH`."
            )
        case "signed_out" if provider.sign_in:
            return f"{title} is not signed in: {provider.sign_in} on Enso's machine."
        case "signed_out":
            return f"{title} is not signed in ({said}): sign it in on Enso's machine."
        case "rate_limit" if resets:
            return f"{title} has hit its usage limit ({said})."
        case "rate_limit":
            return f"{title} has hit a rate or usage limit ({said}): try again later."
        case "outage":
            return f"{title} cannot reach its model ({said}): try again in a few minutes."
        case "denied":
            return (
                f"{title} stopped because {said}: allow it in providers.{provider.name}.args "
                "in config.json."
            )
        case "protocol":
            return f"Provider protocol error from {title}: {said}."
    return f"{title} failed: {said}."
