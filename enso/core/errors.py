"""Expected failures. Any other exception is a bug and goes to a supervisor."""

MAX_INPUT = 1024 * 1024


class EnsoError(Exception):
    """What is wrong, in the user's words, and the way forward."""

    def __init__(self, message: str, *, hint: str = "") -> None:
        super().__init__(f"{message} {hint}".strip())
        self.message = message
        self.hint = hint


class Invalid(EnsoError):
    """A document has problems; each names its path."""

    def __init__(self, what: str, problems: list[str]) -> None:
        super().__init__(f"{what} is not valid:" + "".join(f"\n  {p}" for p in problems))
        self.problems = problems


def check_size(what: str, size: int, limit: int = MAX_INPUT) -> None:
    if size > limit:
        raise EnsoError(f"{what} is {size:,} bytes, over the limit of {limit:,}.")
