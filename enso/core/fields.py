"""Fields of a request that describe themselves to the agent, in its tool's schema."""

from typing import Any

from attrs import field

from enso.core.documents import about


def required(description: str) -> Any:
    return field(metadata=about(description))


def optional(description: str, default: object = None) -> Any:
    return field(default=default, metadata=about(description))
