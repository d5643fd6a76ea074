"""Moved to `enso.schedules.schedule`."""

from enso.schedules.schedule import Schedule, slots_between

__all__ = ["Schedule", "slots_between"]
