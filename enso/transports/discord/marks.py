"""How far each bound chat has been read, so that history can fill in what the gateway missed."""

from attrs import Factory, define

from enso.transports.discord.directory import Channel

REMEMBERED_THREADS = 500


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

    def is_behind_in(self, thread: Channel) -> bool:
        return thread.last_message > self.mark_of(thread.id)
