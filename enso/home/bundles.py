"""Files that ship with Enso. One is refreshed only while it is still as Enso wrote it."""

import json
from collections.abc import Mapping
from pathlib import Path

from enso.core.files import sha256, write_atomic
from enso.core.locks import locked
from enso.home.paths import Home

BUNDLED = Path(__file__).parent / "bundled"
# The record of the bundles also says which format the home has. An update's snapshot keeps it.
FORMAT_KEY = "format"
FORMAT = "3"


def bundled_files() -> dict[str, bytes]:
    """Everything under `bundled/`, by its path in a home."""
    found = (path for path in sorted(BUNDLED.rglob("*")) if path.is_file())
    return {str(path.relative_to(BUNDLED)): path.read_bytes() for path in found}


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
