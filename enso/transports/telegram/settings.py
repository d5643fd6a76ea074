"""What config.json says under `transports.telegram`."""

from attrs import Factory, field, frozen

from enso.config.model import PlatformSettings


@frozen(kw_only=True)
class TelegramSettings(PlatformSettings):
    bot_token: str = field(repr=False)
    allowed_users: list[str] = Factory(list)
    api_url: str = "https://api.telegram.org"
