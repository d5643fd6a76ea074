"""Bringing the config.json of an earlier release up to date, once."""

import json
import os
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from enso.config.file import config_document
from enso.core.errors import EnsoError
from enso.core.files import write_atomic
from enso.core.locks import locked
from enso.home.bundles import has_earlier_format, mark_format
from enso.home.paths import Home
from enso.home.secrets import read_secrets
from enso.providers.released import name_secrets, remove_copied_flags

# A file that cannot be read, written or understood is left for the next start. Reading it says why.
_NOT_NOW = (EnsoError, OSError, AttributeError, TypeError)


def migrate(home: Home) -> None:
    if not has_earlier_format(home):
        return
    with suppress(*_NOT_NOW), locked(home.config_lock, wait=True):
        # A link that leads nowhere yet, as after a restore, is a file that cannot be read.
        if os.path.lexists(home.config) and has_earlier_format(home):
            document = config_document(home)
            _migrate(document, read_secrets(home)[0])
            if document != config_document(home):
                text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
                write_atomic(home.config, text, 0o600)
        mark_format(home)


def _migrate(document: dict[str, Any], secrets: Collection[str]) -> None:
    providers = document.get("providers", {})
    for name, provider in providers.items():
        remove_copied_flags(name, provider, provider)
        name_secrets(name, provider, secrets)
    for workspace in document.get("workspaces", {}).values():
        for name, settings in workspace.get("providers", {}).items():
            remove_copied_flags(name, providers.get(name, {}), settings)
