# enso/providers/parrot.py
from collections.abc import Iterator
from typing import Any

from enso.providers.base import Command, Launch, Provider
from enso.providers.model import Event, Failed, Said


class Parrot(Provider):
    """The flags of a safe mode would go in `safe_mode`.

    Set `session_travels` only if the CLI resumes a session properly from another directory.
    """

    name = "parrot"
    title = "Parrot"
    sign_in = "run `parrot login`"
    safe_means = "it has no tools"

    def command(self, launch: Launch) -> Command:
        argv = [launch.program, *launch.model_flags("--model"), *launch.args]
        return Command(argv, stdin=launch.prompt)

    def events(self, line: dict[str, Any]) -> Iterator[Event]:
        match line:
            case {"say": str(text)}:
                yield Said(text)
            case {"error": str(detail), "status": int(status)}:
                yield Failed(detail, status=status)
