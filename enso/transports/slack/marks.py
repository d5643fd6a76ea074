"""How far each bound place has been read, so that history can fill in what the socket missed."""

import time

from attrs import Factory, define

from enso.transports.slack.api import PAGE, Api, Json, order

REMEMBERED_THREADS = 500
LIVE_THREADS = 25


@define
class Reading:
    """One bound channel or DM. Until a message is heard there, `ts` is when it was bound."""

    binding: str
    ts: str
    heard: bool = False
    threads: dict[str, str] = Factory(dict)  # Those Enso answers in, by root, most recent last.
    first: str = "0"  # No thread that Enso takes part in has an older root.
    unread_from: str = ""  # The mark of all other threads, until the older ones have been read.

    @classmethod
    def from_now(cls, binding: str) -> "Reading":
        ts = f"{time.time():.6f}"
        return cls(binding, ts, first=ts)

    def mark(self, thread: str) -> str:
        if thread:
            return self.threads.get(thread) or self.unread_from
        return self.ts

    def advance(self, thread: str, ts: str) -> None:
        self.first = min(self.first, thread or ts, key=order)
        if thread:
            self.threads[thread] = max(self.threads.pop(thread, ts), ts, key=order)
            if len(self.threads) > REMEMBERED_THREADS:
                del self.threads[next(iter(self.threads))]
        else:  # Slack's clock is the one that history goes by, so it overrules ours.
            self.ts = max(self.ts, ts, key=order) if self.heard else ts
            self.heard = True

    def is_behind_in(self, root: Json) -> bool:
        """Whether a message from history has replies that may not have been dealt with."""
        last = root.get("latest_reply")
        if last:
            return order(last) > order(self.mark(root["ts"]) or self.ts)
        return bool(root.get("reply_count"))

    def live_threads(self) -> list[str]:
        return list(self.threads)[: -LIVE_THREADS - 1 : -1]


async def missed(
    api: Api, channel: str, thread: str, reading: Reading
) -> tuple[list[Json], set[str]]:
    """What was said after the marks, oldest first, and the threads that this accounts for.

    History leaves replies out, but each root tells when it was last answered. So reading a
    channel's top level, thread "", also settles the threads of its latest page. If there are
    more pages, `unread_from` is set, since the channel's own mark is about to move on.
    """

    async def after(root: str) -> list[Json]:
        mark = reading.mark(root) or reading.ts
        said = await api.messages(channel, root, oldest=mark)
        return [m for m in said if order(m["ts"]) > order(mark) and m["ts"] != root]

    if thread:
        return await after(thread), {thread}
    page = await api.call("conversations.history", channel=channel, limit=PAGE)
    latest = page.get("messages", [])
    found = [m for m in latest if order(m["ts"]) > order(reading.ts)]
    threads = {""}
    if page.get("response_metadata", {}).get("next_cursor"):
        reading.unread_from = reading.unread_from or reading.ts
        if len(found) == len(latest):
            latest = found = await after("")
    for root in list(latest):
        if root.get("latest_reply") or root.get("reply_count"):
            threads.add(root["ts"])
        if reading.is_behind_in(root):
            found += await after(root["ts"])
    return sorted(found, key=lambda message: order(message["ts"])), threads
