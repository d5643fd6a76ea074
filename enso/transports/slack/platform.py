"""What the rest of Enso knows about Slack."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from enso.core.findings import Finding
from enso.home.paths import Home
from enso.transports.platform import Platform
from enso.transports.slack.settings import SlackSettings

if TYPE_CHECKING:
    from enso.engine import Env
    from enso.transports.remote import Remote


def _check(settings: SlackSettings) -> Iterator[Finding]:
    if settings.is_open:
        problem = (
            "transports.slack.allowed_users has *, so anyone in a bound channel can drive the "
            "agent and answer its questions"
        )
        fix = "To keep only those who are named or have a bound DM: enso connect revoke 'slack:*'"
        yield Finding("warning", "config", problem, fix)


def _build(settings: Callable[[], SlackSettings], home: Home, env: "Env | None") -> "Remote":
    from enso.transports.slack.transport import Slack

    return Slack(settings, home, env)


SLACK = Platform(
    name="slack",
    title="Slack",
    settings=SlackSettings,
    bot_token=r"xox.*",
    binding=r"(dm:)?[A-Z0-9]+",
    binding_forms=("slack:CHANNEL_ID", "slack:dm:USER_ID"),
    destination=r"[A-Z0-9]+(:\d+\.\d+)?",
    destination_forms=("slack:C0123456789", "slack:#general", "slack:@name"),
    pairing_steps=(
        "At api.slack.com/apps, create an app from the manifest in {home}/slack/manifest.json\n"
        "and install it to your workspace, which gives the bot token (xoxb-). Under Basic\n"
        "Information, add an app-level token (xapp-) with the scope connections:write."
    ),
    check=_check,
    build=_build,
)
