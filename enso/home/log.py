"""enso.log: rotated by size, free of tokens, each line tagged with the work it belongs to."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler

from enso.core.redact import redact
from enso.core.text import printable
from enso.home.paths import Home

_tags: ContextVar[str] = ContextVar("tags", default="")


@contextmanager
def tagged(**tags: object) -> Iterator[None]:
    """Add `[name=value]` to what this task and its children log; `enso logs` filters on it."""
    token = _tags.set(_tags.get() + "".join(f"[{k}={v}] " for k, v in tags.items()))
    try:
        yield
    finally:
        _tags.reset(token)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        head = f"{self.formatTime(record)} {record.levelname} {record.name} {_tags.get()}"
        # Indented, so that logged text cannot pass for an entry.
        return head + redact(printable(super().format(record))).replace("\n", "\n    ")


class _PrivateLog(RotatingFileHandler):
    def _open(self) -> TextIOWrapper:
        fd = os.open(self.baseFilename, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        return open(fd, "a", encoding="utf-8", errors="replace")

    def shouldRollover(self, record: logging.LogRecord) -> bool:
        # The inherited test formats every entry twice and looks up the file twice.
        return self.stream is not None and 0 < self.maxBytes <= self.stream.tell()


def start_logging(home: Home, level: str, max_bytes: int, backups: int, *, echo: bool) -> None:
    """Log to enso.log, and with `echo` to stderr too. A `max_bytes` of 0 never rotates."""
    handlers: list[logging.Handler] = [_PrivateLog(home.log, "a", max_bytes, backups, delay=True)]
    if echo:
        handlers.append(logging.StreamHandler())
    for handler in handlers:
        handler.setFormatter(_Formatter())
    logging.basicConfig(level=level.upper(), handlers=handlers, force=True)
    logging.raiseExceptions = False  # A full disk must not turn each line into a traceback.
    # These log every URL or frame, and Telegram's token is in its URLs.
    for chatty in ("httpx", "httpcore", "trio-websocket", "markdown_it"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
