"""What makes the settings valid that jobs and beats have in common."""

import re
from collections.abc import Iterable, Iterator

from enso.authority.rules import rule_problems
from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.home.paths import Home
from enso.transports.catalog import check_platform

MAX_SECONDS = 7 * 86_400  # For any one timeout.


def setting_problems(
    home: Home, workspace: str, notify: Place | None, allow: Iterable[str]
) -> Iterator[str]:
    """Each problem starts with the key that it is about."""
    try:
        home.workspace(workspace)
    except EnsoError as error:
        yield f"workspace: {error}"
    try:
        if notify:
            check_platform(notify)
    except EnsoError as error:
        yield f"notify: {error}"
    yield from rule_problems(allow)


def mail_problems(on_mail: str | None, workspace: str, config: Config) -> Iterator[str]:
    if on_mail and config.is_for_guests(workspace):
        yield "on_mail: a workspace for guests gets none of the owner's mail"
    if on_mail and (len(on_mail) > 1000 or re.search(r"[\x00-\x1f\x7f]", on_mail)):
        yield "on_mail: a search is one line of up to 1,000 characters"
