"""`enso doctor`: everything that is wrong with a home, each with its fix. It changes nothing."""

from enso.upkeep.doctor.examination import examine

__all__ = ["examine"]
