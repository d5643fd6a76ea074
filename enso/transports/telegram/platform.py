"""What the rest of Enso knows about Telegram."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from enso.core.findings import Finding
from enso.home.paths import Home
from enso.transports.platform import Platform
from enso.transports.telegram.settings import TelegramSettings

if TYPE_CHECKING:
    from enso.engine import Env
    from enso.transports.remote import Remote


def _check(settings: TelegramSettings) -> Iterator[Finding]:
    for user in settings.allowed_users:
        if not user.isdecimal():
            problem = f"transports.telegram.allowed_users has {user!r}, which is not a user id"
            yield Finding("warning", "config", problem, "Remove it, and run: enso connect start")


def _build(settings: Callable[[], TelegramSettings], home: Home, env: "Env | None") -> "Remote":
    from enso.transports.telegram.transport import Telegram

    return Telegram(settings, env)


TELEGRAM = Platform(
    name="telegram",
    title="Telegram",
    settings=TelegramSettings,
    bot_token=r"\d+:.*",
    binding=r"-?\d+",
    binding_forms=("telegram:CHAT_ID",),
    destination=r"(-?\d+|@\w+)(:\d{1,10})?",
    destination_forms=("telegram:123456",),
    pairing_steps="In Telegram, send /newbot to @BotFather. It answers with a token.",
    check=_check,
    build=_build,
    is_default=True,
)
