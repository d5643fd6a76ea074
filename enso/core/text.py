"""Putting other people's words into prompts and notices without letting them pose as Enso's."""

import re

KEBAB = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_STYLE = re.compile(r"\x1b\[[0-9;:?]*[A-Za-z]")  # Sets a colour, or moves the cursor.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """The text without anything that a terminal would obey, apart from line breaks and tabs."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n")
    return _UNPRINTABLE.sub("", _STYLE.sub("", lines))


def well_formed(text: str) -> str:
    """JSON can carry half a surrogate pair, which UTF-8 and so the database cannot."""
    return text.encode(errors="replace").decode()


def one_line(text: str, limit: int = 200) -> str:
    """The text without line breaks or control characters, cut with an ellipsis."""
    line = " ".join(_CONTROL.sub(" ", text[: limit * 8]).split())
    if len(line) <= limit:
        return line
    return line[: limit - 1] + "…"


def opening(text: str, limit: int) -> str:
    """The first `limit` characters, and an ellipsis if there are more."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}…"


def as_data(text: str) -> str:
    """Indent every line, so that none can pass for a header of the prompt."""
    return "\n".join(f"    {line}" for line in text.splitlines())


def backticks_for(text: str, fewest: int) -> str:
    """A run of backticks that is longer than any in the text, and so can enclose it."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(fewest, longest + 1)


def as_code(text: str) -> str:
    """The text as one span of inline Markdown code, whatever backticks it holds."""
    fence = backticks_for(text, 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{' '.join(text.splitlines())}{padding}{fence}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def to_the_minute(instant: str) -> str:
    """An instant from an operation's JSON, as people read it: 2026-03-08 09:00."""
    return instant[:16].replace("T", " ")


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60}m"
    if minutes:
        return f"{minutes}m {rest}s"
    return f"{rest}s"
