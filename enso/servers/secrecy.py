"""Keeping a server's secrets out of all that it says."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from enso.core.text import well_formed

REDACTED = "[redacted]"
SHORT = 8  # A spelling of fewer characters also occurs inside ordinary words and numbers.
_URL_SAFE = str.maketrans("+/", "-_")


class Secrets:
    """Hides each value as it is, and as JSON, a URL, Base64 or hexadecimal would have it."""

    def __init__(self, values: Iterable[str]) -> None:
        self._patterns: dict[str, str] = {}  # By spelling.
        for value in values:
            self.add(value)

    def add(self, value: str) -> None:
        for spelling in filter(None, _spellings(value)):
            pattern = re.escape(spelling)
            if len(spelling) < SHORT:
                pattern = rf"(?<![^\W_]){pattern}(?![^\W_])"
            self._patterns[spelling] = pattern

    def hidden_in_text(self, text: str, shortest: int = 1) -> str:
        for spelling in sorted(self._patterns, key=len, reverse=True):
            if len(spelling) >= shortest and spelling in text:
                text = re.sub(self._patterns[spelling], REDACTED, text)
        return text

    def hidden_in(self, value: Any) -> Any:
        """A result without any secret, in its texts or in the files that it carries."""
        match value:
            case str():
                return self.hidden_in_text(well_formed(value))
            case int() if str(value) in self._patterns:
                return REDACTED
            case list():
                return [self.hidden_in(each) for each in value]
            case {"blob": str(), "uri": _}:
                return self._hidden_in_file(value, "blob")
            case {"data": str(), "type": "image" | "audio"}:
                return self._hidden_in_file(value, "data")
            case dict():
                return {self.hidden_in(key): self.hidden_in(each) for key, each in value.items()}
        return value

    def _hidden_in_file(self, block: dict[str, Any], key: str) -> Any:
        rest = self.hidden_in(block | {key: None})
        try:
            content = base64.b64decode(block[key]).decode(errors="surrogateescape")
        except ValueError:
            return rest | {key: self.hidden_in(block[key])}
        # Among a picture's bytes a short spelling occurs by chance.
        content = self.hidden_in_text(content, SHORT if "\0" in content else 1)
        return rest | {key: base64.b64encode(content.encode(errors="surrogateescape")).decode()}


def _spellings(value: str) -> Iterator[str]:
    data = value.encode(errors="surrogateescape")
    yield from (value, json.dumps(value)[1:-1], json.dumps(value)[1:-1].replace("/", r"\/"))
    yield from (quote(data, safe=""), quote(data), quote_plus(data))
    yield from (data.hex(), data.hex().upper())
    for encoded in _in_base64(data):
        yield from (encoded, encoded.translate(_URL_SAFE))


def _in_base64(data: bytes) -> Iterator[str]:
    """The data encoded alone, and the characters that it decides within something longer."""
    yield base64.b64encode(data).decode().rstrip("=")
    for before in range(3):
        encoded = base64.b64encode(bytes(before) + data).decode()
        first = -(-before * 8 // 6)
        last = (before + len(data)) * 8 // 6
        if last - first >= SHORT:
            yield encoded[first:last]
