"""Keeps tokens out of logs, errors, stored output and chat."""

import re

_SHAPES = re.compile(
    r"(?<!\d)\d{6,}:[\w-]{30,}|\bx(?:ox[a-z]|app)-[\w-]{10,}|(?<=[?&]ticket=)[\w-]+"
)
_SHORTEST = 8  # Hiding anything shorter would mangle ordinary words.
_known: set[str] = set()


def keep_secret(value: str) -> None:
    """Hide this value from now on."""
    if len(value) >= _SHORTEST:
        _known.add(value)


def hide_secrets(text: str) -> str:
    """Hide the known secrets and nothing else, for text that must arrive as it was written."""
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, "[redacted]")
    return text


def redact(text: str) -> str:
    """Also hide whatever has the shape of a token, for logs and errors."""
    return _SHAPES.sub("[redacted]", hide_secrets(text))
