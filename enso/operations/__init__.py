"""Every action has one definition, an operation; the CLI, tools and viewer are doors to it."""

from enso.operations.env import Caller, Env
from enso.operations.registry import Nothing, answer, find, operation, perform

__all__ = ["Caller", "Env", "Nothing", "answer", "find", "operation", "perform"]
