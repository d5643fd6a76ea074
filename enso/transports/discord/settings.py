"""What config.json says under `transports.discord`."""

from attrs import Factory, field, frozen

from enso.config.model import PlatformSettings


@frozen(kw_only=True)
class DiscordSettings(PlatformSettings):
    bot_token: str = field(repr=False)
    allowed_users: list[str] = Factory(list)
    mention_required: bool = False
    api_url: str = "https://discord.com/api/v10"
