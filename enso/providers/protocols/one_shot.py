"""A CLI that is given one prompt on its command line or stdin, and then exits."""

import trio

from enso.providers.launch import Cli, Launch
from enso.providers.model import Finished, Mode
from enso.providers.protocols.base import Message, Protocol


class OneShot(Protocol):
    """The turn ends with the result line if there is one, and otherwise with the process."""

    takes_more_turns = False
    can_assign_session = True

    def __init__(self, provider: Cli, launch: Launch) -> None:
        super().__init__(provider, launch)
        self.command = provider.command(launch)
        self._read_line = provider.line_reader()
        self._finished = trio.Event()

    async def take_turn(self, prompt: str, mode: Mode | None = None) -> None:
        self.stdin.send_nowait(self.command.stdin)
        self.stdin.close()
        self.listener.underway.set()
        await self._finished.wait()

    def hear(self, message: Message) -> None:
        for event in self._read_line(message):
            self.listener.tell(event)
            if isinstance(event, Finished):
                self._finished.set()
