"""The whole format of config.json, put together from the catalogs and passed down to `config`."""

from collections.abc import Iterator

import attrs

from enso.config.file import ConfigFormat, ConfigSource
from enso.config.model import Config, TransportSettings
from enso.home.paths import Home
from enso.providers import catalog as providers
from enso.transports import catalog as platforms


def _shape() -> type[Config]:
    """`Config`, with a field under `transports` for each platform."""
    sections = {
        name: attrs.field(type=platform.settings | None, default=None)  # type: ignore[arg-type]
        for name, platform in platforms.PLATFORMS.items()
    }
    transports = attrs.make_class(
        "Transports", sections, (TransportSettings,), frozen=True, slots=True
    )
    section = attrs.field(type=transports, default=transports())
    return attrs.make_class("Config", {"transports": section}, (Config,), frozen=True, slots=True)


def _problems(config: Config) -> Iterator[str]:
    yield from providers.config_problems(config)
    yield from platforms.config_problems(config)


FORMAT = ConfigFormat(_shape(), _problems)


def config_source(home: Home) -> ConfigSource:
    return ConfigSource(home, FORMAT)
