"""Every action has one definition, an operation; the CLI, tools and viewer are doors to it."""

from enso.engine.callers import Caller, Change
from enso.engine.env import Env
from enso.operations.effects import ROUTINE, needs_consent, path_changes
from enso.operations.registry import (
    Named,
    Nothing,
    Numbered,
    Tool,
    answer,
    find,
    operation,
    perform,
    with_consent,
)

__all__ = [
    "ROUTINE",
    "Caller",
    "Change",
    "Env",
    "Named",
    "Nothing",
    "Numbered",
    "Tool",
    "answer",
    "find",
    "needs_consent",
    "operation",
    "path_changes",
    "perform",
    "with_consent",
]
