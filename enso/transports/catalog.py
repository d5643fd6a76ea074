"""The chat platforms, and what config.json and a destination may say about them."""

import re
from collections.abc import Iterator

from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.core.place import TERMINAL, Place
from enso.transports.discord.platform import DISCORD
from enso.transports.platform import Platform
from enso.transports.slack.platform import SLACK
from enso.transports.telegram.platform import TELEGRAM

# In the order in which their `notify` settings count.
PLATFORMS: dict[str, Platform] = {each.name: each for each in (SLACK, TELEGRAM, DISCORD)}
DEFAULT_PLATFORM = next(platform for platform in PLATFORMS.values() if platform.is_default)


def config_problems(config: Config) -> Iterator[str]:
    for key in config.bindings:
        name, _, rest = key.partition(":")
        if name not in PLATFORMS or not re.fullmatch(PLATFORMS[name].binding, rest):
            forms = [form for platform in PLATFORMS.values() for form in platform.binding_forms]
            yield f"bindings.{key}: write {_either(forms)}"
    for name, workspace in config.workspaces.items():
        for account in workspace.guests or ():
            platform, _, user = account.partition(":")
            if platform not in PLATFORMS or not user.isalnum():
                yield f"workspaces.{name}.guests: write {account[:80]!r} as PLATFORM:USER_ID"


def check_platform(place: Place) -> Place:
    """Raise unless the place is on a platform that exists, whether or not it is configured."""
    if place.transport != TERMINAL and place.transport not in PLATFORMS:
        raise _not_a_destination(place)
    return place


def check_destination(place: Place) -> Place:
    """Raise unless the place is written with ids, as its platform writes them."""
    platform = PLATFORMS[place.transport]
    if not re.fullmatch(platform.destination, str(place).partition(":")[2]):
        raise _not_a_destination(place)
    return place


def _not_a_destination(place: Place) -> EnsoError:
    forms = [form for platform in PLATFORMS.values() for form in platform.destination_forms]
    hint = f"Write {_either([*forms, 'terminal:default'])}."
    return EnsoError(f"{str(place)[:80]!r} is not a destination.", hint=hint)


def _either(forms: list[str]) -> str:
    return f"{', '.join(forms[:-1])} or {forms[-1]}"
