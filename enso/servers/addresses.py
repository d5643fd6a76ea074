"""The address to which a sign-in sends the owner's browser. Nothing listens there."""

import re

REDIRECT = "http://127.0.0.1:8765/oauth/{issuer_hash}/callback"
_RETURNED = re.compile(r"127\.0\.0\.1:8765/oauth/[\w-]+/callback\?[^\s<>|\])`\"]+")


def returned_address(text: str) -> str | None:
    """The address in a text, as a phone or a chat may have spelled it."""
    found = _RETURNED.search(text)
    if found is None:
        return None
    return f"http://{found[0]}".replace("&amp;", "&")
