"""The wake-ups that concern the whole service. Each package's own are in its `model.py`."""

from attrs import frozen


@frozen
class Tick:
    """Sent at the start, on each minute, and when an update lets work in again."""


@frozen
class ConfigChanged:
    """config.json has been saved, or has broken or been mended."""


@frozen
class RestartRequested:
    """The service should stop and start again, as the `restart` command or an update asks."""
