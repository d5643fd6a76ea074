"""What config.json says under `transports.slack`."""

from attrs import field, frozen

from enso.config.model import EVERYONE, PlatformSettings


@frozen(kw_only=True)
class SlackSettings(PlatformSettings):
    bot_token: str = field(repr=False)
    app_token: str = field(repr=False)
    mention_required: bool = False
    thread_mention_required: bool = False
    api_url: str = "https://slack.com/api"

    @property
    def is_open(self) -> bool:
        return EVERYONE in (self.allowed_users or ())
