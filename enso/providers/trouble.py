"""Turning a CLI's complaint into one plain sentence with the fix."""

import re

from enso.core.redact import redact
from enso.core.text import one_line
from enso.providers.base import Provider
from enso.providers.model import Trouble

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_SIGNS: dict[Trouble, str] = {
    "unknown_session": r"no (conversation|rollout) found|not found locally|session not found",
    "signed_out": r"\b401\b|unauthori[sz]ed|not (logged|signed) in|authenticat|api key|sign in",
    "rate_limit": r"\b429\b|rate.?limit|usage limit|hit your .*limit|quota|credit balance",
    "outage": r"\b5(0[0234]|29)\b|overloaded|high demand|connection (error|refused)",
}


def diagnose(detail: str) -> Trouble:
    return next((kind for kind, sign in _SIGNS.items() if re.search(sign, detail, re.I)), "other")


def explain(provider: Provider, trouble: Trouble, detail: str) -> str:
    title, said = provider.title, one_line(redact(_COLOUR.sub("", detail)), 300).rstrip(".")
    match trouble:
        case "missing":
            return (
                f"{title} could not be started ({said}): install it, or point Enso at it with "
                f"`enso config set providers.{provider.name}.path PATH`."
            )
        case "signed_out":
            return f"{title} is not signed in: run `{provider.sign_in}` on Enso's machine."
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
