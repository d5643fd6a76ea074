"""secrets/*.env: KEY=value files that the service exports to everything it starts."""

import logging
import os
import re

from enso.core.errors import EnsoError
from enso.core.files import read_text
from enso.core.redact import keep_secret
from enso.home.env_file import assignments
from enso.home.paths import Home
from enso.network.proxies import PROXY_VARIABLES, secrets_in

# As the end of a word, so that the values of KEYBOARD or BYPASS_CACHE are not hidden from chat.
_SENSITIVE = re.compile(
    r"(TOKEN|KEY|SECRET|CREDENTIAL|(?<!BY)PASS(WORD|WD|PHRASE|CODE)?)S?(?![A-Z])", re.IGNORECASE
)
_exported: set[str] = set()  # They stay in the environment if their file is changed.
log = logging.getLogger(__name__)


def read_secrets(home: Home) -> tuple[dict[str, str], list[str]]:
    """The variables of all files (a later line or file wins), and what could not be read."""
    values: dict[str, str] = {}
    problems = []
    for path in sorted(home.secrets.glob("*.[eE][nN][vV]")):
        try:
            text = read_text(path)
        except EnsoError as error:
            problems.append(str(error))
            continue
        found, bad_lines = assignments(text)
        values |= found
        problems += [f"{path}, line {line}: expected KEY=value." for line in bad_lines]
    return values, problems


def is_sensitive(name: str, value: str) -> bool:
    return bool(_SENSITIVE.search(name)) and not os.path.isabs(value)


def exported_secrets(home: Home) -> set[str]:
    """The names of the variables that this process may have from secrets/."""
    values, _ = read_secrets(home)
    return _exported | values.keys()


def export_secrets(home: Home) -> None:
    """Put the secrets in this process's environment. A variable already set wins."""
    values, problems = read_secrets(home)
    _exported.update(values.keys() - os.environ.keys())
    # A proxy's variable has two spellings, and the one that is already set must win over both.
    proxies_set = {name.lower() for name in os.environ}.intersection(PROXY_VARIABLES)
    for name, value in values.items():
        if name.lower() not in proxies_set:
            os.environ.setdefault(name, value)
    for name, value in (*values.items(), *os.environ.items()):
        if name.lower() in PROXY_VARIABLES:
            for secret in secrets_in(value):
                keep_secret(secret)
        elif is_sensitive(name, value):
            keep_secret(value)
    for problem in problems:
        log.warning("%s", problem)
