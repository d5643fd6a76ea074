"""How a chat platform describes itself to the rest of Enso.

A description is imported by every command that reads config.json, so it must not import its
transport, or httpx, until `build` is called.
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from attrs import fields, frozen

from enso.config.model import PlatformSettings
from enso.core.findings import Finding
from enso.home.paths import Home

if TYPE_CHECKING:
    from enso.engine import Env
    from enso.transports.remote import Remote

# It is given the current settings, the home, and an Env unless it is only for pairing.
Build = Callable[[Callable[[], Any], Home, "Env | None"], "Remote"]


@frozen(kw_only=True)
class Platform:
    name: str
    title: str
    settings: type[PlatformSettings]  # Its fields with `repr=False` are the secret ones.
    bot_token: str  # A pattern by which its bot token can be told from other platforms'.
    binding: str  # A pattern for what follows "name:" in a binding key.
    binding_forms: tuple[str, ...]
    destination: str  # A pattern for what follows "name:" in a destination, once resolved.
    destination_forms: tuple[str, ...]
    pairing_steps: str  # How to get the tokens. {home} stands for the home's path.
    check: Callable[[Any], Iterable[Finding]]  # What the doctor says about its settings.
    build: Build
    is_default: bool = False  # Whether setup suggests it, as the quickest to pair.

    @property
    def secrets(self) -> list[str]:
        return [each.name for each in fields(self.settings) if not each.repr]
