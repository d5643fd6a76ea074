"""What every actor and operation runs on: the `Env`, the `Worker`, and leave to start work."""

from enso.engine.callers import Caller
from enso.engine.env import Env

__all__ = ["Caller", "Env"]
