"""What the rest of Enso knows about Discord."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from enso.core.findings import Finding
from enso.home.paths import Home
from enso.transports.discord.settings import DiscordSettings
from enso.transports.platform import Platform

if TYPE_CHECKING:
    from enso.engine import Env
    from enso.transports.remote import Remote


def _check(settings: DiscordSettings) -> Iterator[Finding]:
    for user in settings.allowed_users:
        if not user.isdecimal():
            problem = f"transports.discord.allowed_users has {user!r}, which is not a user id"
            fix = "In Discord, turn on Developer Mode, right-click the person and copy the id."
            yield Finding("warning", "config", problem, fix)


def _build(settings: Callable[[], DiscordSettings], home: Home, env: "Env | None") -> "Remote":
    from enso.transports.discord.transport import Discord

    return Discord(settings, home, env)


DISCORD = Platform(
    name="discord",
    title="Discord",
    settings=DiscordSettings,
    bot_token=r"[\w-]+\.[\w-]+\.[\w-]+",
    binding=r"(dm:)?[0-9]+",
    binding_forms=("discord:CHANNEL_ID", "discord:dm:USER_ID"),
    destination=r"[0-9]+(:[0-9]+)?",
    destination_forms=("discord:123456789012345678",),
    pairing_steps=(
        "At discord.com/developers/applications, create an application. On its Bot page, switch\n"
        "on Message Content Intent, then press Reset Token and copy the token."
    ),
    check=_check,
    build=_build,
)
