"""What makes the settings valid that jobs and beats have in common."""

from collections.abc import Iterable, Iterator

from enso.authority.rules import rule_problems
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
