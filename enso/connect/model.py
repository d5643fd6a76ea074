"""A pairing in progress, and how far a home has come."""

import re
import secrets
from datetime import datetime, timedelta
from typing import Literal

from attrs import field, frozen

from enso.config.model import PlatformSettings
from enso.core.place import Origin
from enso.transports.catalog import PLATFORMS

LIFETIME = timedelta(minutes=10)
_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # Nothing that reads as something else.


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
        typed = re.sub(r"[^A-Z0-9]", "", text.upper().removeprefix("/START"))
        fresh = self.owner is None and at < self.expires_at
        return fresh and origin.is_direct and secrets.compare_digest(typed, self.code)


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


def new_code() -> str:
    return "".join(secrets.choice(_ALPHABET) for _ in range(8))


def settings_for(transport: str, keys: dict[str, str]) -> PlatformSettings:
    return PLATFORMS[transport].settings(**keys)
