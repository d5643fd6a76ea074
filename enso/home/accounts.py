"""Accounts with other services. Each is a file in secrets/, which only the service reads."""

import re
from pathlib import Path
from typing import Generic, TypeVar

import attrs

from enso.core.documents import parse_json, structure, to_json
from enso.core.errors import EnsoError
from enso.core.files import read_text, write_atomic
from enso.core.redact import keep_secret
from enso.home.bundles import install_bundled_files
from enso.home.paths import Home

T = TypeVar("T", bound=attrs.AttrsInstance)
_NAME = re.compile(r"[a-z0-9][a-z0-9@._+-]{0,127}")


class Accounts(Generic[T]):
    """The accounts of one kind, by name. A text field with `repr=False` is a secret."""

    def __init__(self, home: Home, kind: str, cls: type[T]) -> None:
        self._home = home
        self._secrets = home.secrets
        self._kind = kind
        self._cls = cls

    def names(self) -> list[str]:
        return sorted(path.stem for path in (self._secrets / self._kind).glob("*.json"))

    def get(self, name: str) -> T:
        path = self._path(name)
        if not path.exists():
            known = ", ".join(self.names()) or "none"
            raise EnsoError(f"There is no {self._kind} account {name}. Enso has: {known}.")
        account = structure(parse_json(read_text(path), str(path)), self._cls, str(path))
        for field in attrs.fields(self._cls):
            value = getattr(account, field.name)
            if not field.repr and isinstance(value, str):
                keep_secret(value)
        return account

    def save(self, name: str, account: T) -> None:
        path = self._path(name)
        self._secrets.mkdir(mode=0o700, exist_ok=True)
        write_atomic(path, to_json(account), 0o600)
        install_bundled_files(self._home, refresh=False)  # A kind may have a skill.

    def remove(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)
        install_bundled_files(self._home, refresh=False)

    def _path(self, name: str) -> Path:
        if not _NAME.fullmatch(name.lower()):
            raise EnsoError(
                f"{name[:80]!r} cannot name an account.",
                hint="Use letters, digits, dots and hyphens.",
            )
        return self._secrets / self._kind / f"{name.lower()}.json"
