"""The application's release version, which is neither the schema's nor the config's."""

from functools import cache

from enso import DISTRIBUTION


@cache
def version() -> str:
    from importlib import metadata  # Slow to import.

    return metadata.version(DISTRIBUTION)
