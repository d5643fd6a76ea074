"""One-time codes that a person sends to the bot: to pair, or to take up an invitation."""

import re

INVITATION_LENGTH = 12  # About 59 bits.
_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # Nothing that reads as something else.
_MAX_TYPED = 64


def new_code(length: int) -> str:
    import secrets

    return "".join(secrets.choice(_ALPHABET) for _ in range(length))


def as_typed(text: str) -> str:
    """The code that a person meant, whatever its letter case, spacing and command."""
    return re.sub(r"\A\s*[/!]START\b|[^A-Z0-9]", "", text.upper())


def code_in(text: str) -> str:
    """The message as an invitation's code, if it has the shape of one."""
    code = as_typed(text[:_MAX_TYPED])
    if len(text) <= _MAX_TYPED and len(code) == INVITATION_LENGTH and set(code) <= set(_ALPHABET):
        return code
    return ""
