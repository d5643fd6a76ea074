"""Reading and writing config.json."""

import json
import logging
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import trio
from attrs import frozen

from enso.config.agents import OFFLINE
from enso.config.model import Config
from enso.config.rules import problems
from enso.core.documents import parse_json, structure
from enso.core.errors import EnsoError, Invalid, check_size
from enso.core.files import read_text, sha256, write_atomic
from enso.core.locks import waiting_for
from enso.core.redact import keep_secret
from enso.home.paths import Home

UNCONFIGURED = Config(1, OFFLINE)
SETTLES_AFTER = 2.0  # Seconds. Some filesystems keep their times no finer than this.
log = logging.getLogger(__name__)


@frozen
class ConfigFormat:
    """What the platforms and providers add to config.json. `enso.settings` passes it down."""

    shape: type[Config]
    more_problems: Callable[[Config], Iterable[str]]

    def validate(self, document: object, what: str = "config.json") -> Config:
        config = structure(document, self.shape, what)
        for settings in config.transports.stated().values():
            for token in settings.tokens.values():
                keep_secret(token)
        found = [*problems(config), *self.more_problems(config)]
        if found:
            raise Invalid(what, found)
        return config


def config_text(home: Home) -> str:
    if not home.config.exists():
        raise EnsoError(f"There is no {home.config} yet.", hint="Create it: enso setup")
    return read_text(home.config)


def config_document(home: Home) -> Any:
    """The file as plain JSON data, whether or not that is a valid configuration."""
    return parse_json(config_text(home), "config.json")


def config_hash(home: Home) -> str:
    if home.config.exists():
        return sha256(home.config.read_bytes())
    return ""


def _settled_stamp(path: Path) -> object:
    """What any change to the file would alter. None if it is so new that another might not."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    if abs(time.time() - found.st_ctime) < SETTLES_AFTER:
        return None
    return (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


class ConfigSource:
    """Rereads config.json whenever it has changed, and keeps the last valid one in force.

    A home that never had the file runs the offline agent.
    """

    def __init__(self, home: Home, format: ConfigFormat) -> None:
        self.format = format
        self._home = home
        self._text: str | None = None
        self._stamp: object = None  # Of the file, when it was last read.
        self._valid: Config | None = None
        self._changed = trio.Event()
        self.problem: EnsoError | None = None  # Why the file on disk is not the one in force.

    def current(self) -> Config:
        """Return the settings in force. This raises only if the file has never been valid."""
        stamp = _settled_stamp(self._home.config)
        if self._valid is not None and stamp is not None and stamp == self._stamp:
            return self._valid
        if self._valid is None and not self._home.config.exists():
            return UNCONFIGURED
        self._stamp = None
        try:
            previous = self._text
            self._text = None
            self._text = config_text(self._home)
            if self._text != previous:
                self._valid = self.format.validate(parse_json(self._text, "config.json"))
                self.problem = None
                self._changed.set()
                self._changed = trio.Event()
            self._stamp = stamp
        except EnsoError as error:
            if self._valid is not None and str(error) != str(self.problem):
                log.error("%s\nThe last valid configuration stays in force.", error)
            self.problem = error
        if self._valid is None:
            assert self.problem is not None
            raise self.problem
        return self._valid

    async def wait_until(self, wanted: Callable[[Config], object]) -> None:
        """Return once some reader has seen a configuration that is `wanted`."""
        while not wanted(self.current()):
            await self._changed.wait()

    async def replace(self, document: object, expected_hash: str | None = None) -> Config:
        """Write a whole new file, unless it is invalid or the present one has another hash."""
        async with waiting_for(self._home.config_lock):
            if expected_hash is not None and expected_hash != config_hash(self._home):
                raise EnsoError(
                    "config.json has changed since that hash was taken.",
                    hint="Read it again: enso config show",
                )
            return await self._write(document)

    async def edit(self, change: Callable[[dict[str, Any]], object]) -> Config:
        """Let `change` alter the document under the writers' lock, and save it if it is valid."""
        async with waiting_for(self._home.config_lock):
            document = config_document(self._home)
            if not isinstance(document, dict):
                raise Invalid("config.json", ["expected an object"])
            change(document)
            return await self._write(document)

    async def _write(self, document: object) -> Config:
        config = self.format.validate(document, "The new configuration")
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
        check_size("The new configuration", len(text.encode()))
        await trio.to_thread.run_sync(write_atomic, self._home.config, text, 0o600)
        return config
