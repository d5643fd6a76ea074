# enso/transports/pager/platform.py
from collections.abc import Callable
from typing import TYPE_CHECKING

from attrs import field, frozen

from enso.config.model import PlatformSettings
from enso.transports.platform import Platform

if TYPE_CHECKING:
    from enso.transports.remote import Remote


@frozen(kw_only=True)
class PagerSettings(PlatformSettings):
    bot_token: str = field(repr=False)  # Leaving it out of the repr marks it as secret.


def _build(settings: Callable[[], PagerSettings], *_: object) -> "Remote":
    from enso.transports.pager.transport import Pager

    return Pager(settings)


PAGER = Platform(
    name="pager",
    title="Pager",
    settings=PagerSettings,
    bot_token=r"pg-.*",
    binding=r"\d+",
    binding_forms=("pager:NUMBER",),
    destination=r"\d+",
    destination_forms=("pager:7",),
    pairing_steps="Copy the token from Pager's settings.",
    check=lambda settings: [],
    build=_build,
)
