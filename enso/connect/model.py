"""A pairing in progress, and how far a home has come."""

import secrets
from datetime import datetime, timedelta
from typing import Any, Literal

from attrs import field, frozen

from enso.config.model import PlatformSettings
from enso.core.codes import as_typed
from enso.core.place import Origin
from enso.transports.catalog import PLATFORMS

LIFETIME = timedelta(minutes=10)
CODE_LENGTH = 8


@frozen
class Pairing:
    transport: str
    settings: dict[str, str] = field(repr=False)  # The transport's keys for config.json.
    bot: str
    code: str = field(repr=False)
    expires_at: datetime
    owner: Origin | None = None
    invite_url: str = ""
    first_steps: str = ""

    def transport_settings(self) -> PlatformSettings:
        return settings_for(self.transport, self.settings)

    def accepts(self, origin: Origin, text: str, at: datetime) -> bool:
        """Whether this message makes its sender the owner. The code works once, in private."""
        fresh = self.owner is None and at < self.expires_at
        return fresh and origin.is_direct and secrets.compare_digest(as_typed(text), self.code)


@frozen
class Receipt:
    """Proof that a provider's answer reached the paired chat."""

    to: str
    agent: str
    at: datetime


@frozen
class Milestones:
    home_prepared: bool
    chat_paired: bool
    config_valid: bool
    provider_replied: bool


@frozen
class Progress:
    state: Literal["idle", "waiting", "expired", "paired", "connected"]
    milestones: Milestones
    next: str
    transport: str | None = None
    bot: str | None = None
    code: str | None = None
    expires_at: datetime | None = None
    owner: Origin | None = None
    invite_url: str | None = None


def settings_for(transport: str, keys: dict[str, Any]) -> PlatformSettings:
    return PLATFORMS[transport].settings(**keys)
