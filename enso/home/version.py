"""The application's release version, which is neither the schema's nor the config's."""

import sys
from functools import cache
from pathlib import Path

from enso import DISTRIBUTION
from enso.core.files import sha256


def version() -> str:
    return running_build().rpartition("+")[0]


@cache
def running_build() -> str:
    """Return the build that this process found installed when it first looked."""
    return installed_build() or ""


def installed_build(environment: Path | None = None) -> str | None:
    """Return the version now on the disk, with a digest of its files, as in 1.4.0+3fa9c2d1.

    It is that of this process's own environment, unless another is given.
    """
    from importlib import metadata  # Slow to import.

    folders = environment.glob("lib/*/site-packages") if environment else sys.path
    for found in metadata.distributions(name=DISTRIBUTION, path=list(map(str, folders))):
        return f"{found.version}+{sha256(found.read_text('RECORD') or '')[:8]}"
    return None
