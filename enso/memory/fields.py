"""Request fields whose limits are stated once, both to be checked and for the tool's schema."""

from collections.abc import Callable
from typing import Any

from attrs import NOTHING, field

from enso.core.documents import about

MAX_QUERY, MAX_PAGE, MAX_NAME, MAX_TOPIC, MAX_SUMMARY = 256, 50, 128, 120, 4000
MAX_CUE_CHARACTERS = 1000


def _checked(problem: Callable[[Any], str], default: Any, metadata: dict[str, object]) -> Any:
    def validate(_: object, attribute: Any, value: Any) -> None:
        if value is not None and (reason := problem(value)):
            raise ValueError(f"{attribute.name}: {reason}")

    return field(default=default, validator=validate, metadata=metadata)


def text(description: str, longest: int, default: Any = NOTHING) -> Any:
    def problem(value: str) -> str:
        if len(value) > longest:
            return f"is {len(value):,} characters, over the limit of {longest:,}"
        if value.strip() or default == "":
            return ""
        return "is empty"

    return _checked(problem, default, about(description, maxLength=longest))


def number(description: str, least: int, most: int | None = None, default: Any = NOTHING) -> Any:
    def problem(value: int) -> str:
        if most is None:
            wanted = f"at least {least}"
        else:
            wanted = f"from {least} to {most}"
        if least <= value <= (most or value):
            return ""
        return f"must be {wanted}, not {value}"

    limits = {"minimum": least} | ({} if most is None else {"maximum": most})
    return _checked(problem, default, about(description, **limits))


def ids(description: str, most: int) -> Any:
    def problem(value: list[int]) -> str:
        if 1 <= len(value) <= most:
            return ""
        return f"needs 1 to {most} ids, not {len(value)}"

    return _checked(problem, None, about(description, minItems=1, maxItems=most))


def cues() -> Any:
    def problem(value: list[str]) -> str:
        size = sum(len(cue) + 1 for cue in value)
        if size > MAX_CUE_CHARACTERS:
            return f"are {size:,} characters, over the limit of {MAX_CUE_CHARACTERS:,}"
        return ""

    description = (
        "12 to 20 words that a later request would contain when this matters, in the person's "
        'language. For "cannot eat gluten": restaurant, dinner, recipe, snack, bakery, order. '
        "Searched, never shown."
    )
    return _checked(problem, None, about(description))
