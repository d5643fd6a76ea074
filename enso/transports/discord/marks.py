"""How far each bound chat has been read, so that history can fill in what the gateway missed."""

import json

from attrs import Factory, asdict, define

from enso.store import Database
from enso.store.marks import get_mark, set_mark
from enso.transports.discord.directory import Channel

REMEMBERED_THREADS = 500
RECENT_THREADS = 25


@define
class Reading:
    """One bound channel or DM. Each mark is the id of the last message that was dealt with."""

    mark: int
    floor: int  # The mark of every thread that is not remembered.
    threads: dict[str, int] = Factory(dict)  # The most recently used is last.
    joined: list[str] = Factory(list)  # The threads in which Enso has been asked something.

    def mark_of(self, thread: str) -> int:
        if thread:
            return self.threads.get(thread, self.floor)
        return self.mark

    def advance(self, thread: str, message_id: int) -> None:
        if not thread:
            self.mark = message_id
            return
        self.threads.pop(thread, None)
        self.threads[thread] = message_id
        if len(self.threads) > REMEMBERED_THREADS:
            oldest = next(iter(self.threads))
            self.floor = max(self.floor, self.threads.pop(oldest))

    def join(self, thread: str) -> None:
        others = [each for each in self.joined if each != thread]
        self.joined = [*others, thread][-REMEMBERED_THREADS:]

    def recent_threads(self) -> list[str]:
        return self.joined[-RECENT_THREADS:]

    def is_behind_in(self, thread: Channel) -> bool:
        return thread.last_message > self.mark_of(thread.id)


@define
class Marks:
    """Saving may lag: an old mark only means reading again what the inbox already knows."""

    db: Database | None
    bot: str
    readings: dict[str, Reading] = Factory(dict)  # By binding.
    _saved: str = "{}"

    async def load(self) -> None:
        if self.db:
            saved = await self.db.read(get_mark, self._name)
            self._saved = saved or "{}"
            self.readings = {key: Reading(**each) for key, each in json.loads(self._saved).items()}

    async def save(self) -> None:
        text = json.dumps({key: asdict(each) for key, each in self.readings.items()})
        if self.db and text != self._saved:
            await self.db.write(set_mark, self._name, text)
            self._saved = text

    @property
    def _name(self) -> str:
        return f"discord:{self.bot}:read"
