"""Files that ship with Enso. One is refreshed only while it is still as Enso wrote it."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from enso.core.files import sha256, write_atomic
from enso.core.locks import locked
from enso.home.paths import Home

BUNDLED = Path(__file__).parent / "bundled"
# The record of the bundles also says which format the home has. An update's snapshot keeps it.
FORMAT_KEY = "format"
FORMAT = "3"
# The skill `enso-KIND` is in a home only while secrets/KIND/ holds an account.
ACCOUNT_KINDS = ("calendar", "mail")


def install_bundled_files(home: Home, *, refresh: bool) -> list[str]:
    """Install what `bundled/` has for this home, and take back the skills it has no use for."""
    unused = tuple(
        f"skills/enso-{kind}/"
        for kind in ACCOUNT_KINDS
        if not any((home.secrets / kind).glob("*.json"))
    )
    _withdraw(home, unused)
    found = (path for path in sorted(BUNDLED.rglob("*")) if path.is_file())
    files = {str(path.relative_to(BUNDLED)): path.read_bytes() for path in found}
    wanted = {name: content for name, content in files.items() if not name.startswith(unused)}
    return install_bundle(home, wanted, refresh=refresh)


def _withdraw(home: Home, folders: tuple[str, ...]) -> None:
    """Remove the unedited files in these folders, as if they had never been installed."""
    with locked(home.runtime / "bundles.lock", wait=True):
        hashes = recorded_hashes(home)
        for name in [name for name in hashes if name.startswith(folders)]:
            path = home.root / name
            if path.is_file() and sha256(path.read_bytes()) == hashes[name]:
                path.unlink()
                del hashes[name]
                _record(home, hashes)
                with suppress(OSError):
                    path.parent.rmdir()


def install_bundle(home: Home, files: Mapping[str, bytes], *, refresh: bool = True) -> list[str]:
    """Write the files that are new or, with `refresh`, unedited. Returns their paths.

    One that the user edited or deleted stays that way.
    """
    written = []
    with locked(home.runtime / "bundles.lock", wait=True):
        hashes = recorded_hashes(home) or {FORMAT_KEY: FORMAT}
        for name, content in files.items():
            path = home.root / name
            present = sha256(path.read_bytes()) if path.is_file() else None
            outdated = present is None or (refresh and present != sha256(content))
            if outdated and present == hashes.get(name):
                write_atomic(path, content)
                hashes[name] = sha256(content)
                written.append(name)
        if written:
            _record(home, hashes)
    return written


def has_earlier_format(home: Home) -> bool:
    hashes = recorded_hashes(home)
    return bool(hashes) and FORMAT_KEY not in hashes


def mark_format(home: Home) -> None:
    with locked(home.runtime / "bundles.lock", wait=True):
        _record(home, recorded_hashes(home) | {FORMAT_KEY: FORMAT})


def _record(home: Home, hashes: dict[str, str]) -> None:
    write_atomic(home.bundles, json.dumps(hashes, indent=2, sort_keys=True) + "\n")


def recorded_hashes(home: Home) -> dict[str, str]:
    """The hash of each bundled file as Enso last wrote it, by its path in the home."""
    try:
        return dict(json.loads(home.bundles.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}  # Without the record every present file counts as edited, which is safe.
