"""What a turn has come to need that its sandbox, which is settled at its start, does not hold."""

from contextlib import suppress
from pathlib import Path

from attrs import Factory, define, evolve

from enso.providers.model import Approver, HostBlocked, PathsAllowed, ToolCall
from enso.sandbox.policy import ANY_HOST, Openings


@define
class Widening:
    events: list[HostBlocked | PathsAllowed] = Factory(list)  # Since the last look.
    has_asked: bool = False  # Whether the agent has asked Enso for something since then.
    _once: Openings = Openings()  # What was allowed for this turn alone.

    async def next_openings(self, approver: Approver, present: Openings) -> Openings:
        """Take up the grants, and ask for a blocked host unless the agent has asked for itself."""
        events, has_asked = self.events, self.has_asked
        self.events, self.has_asked = [], False
        # Reading mail takes `host:*` away again.
        if not events and not has_asked and ANY_HOST not in present.hosts:
            return present
        blocked = [event for event in events if isinstance(event, HostBlocked)]
        if blocked and not has_asked:
            host = blocked[-1].host
            call = ToolCall("shell", blocked[-1].command, "host", host=host)
            if (await approver.decide(call)).allowed:
                self._once = evolve(self._once, hosts=(*self._once.hosts, host))
        for event in events:
            if isinstance(event, PathsAllowed):
                self._open(event)
        granted = await approver.openings()
        return Openings(
            tuple(dict.fromkeys(granted.reads + self._once.reads)),
            tuple(dict.fromkeys(granted.writes + self._once.writes)),
            tuple(dict.fromkeys(granted.hosts + self._once.hosts)),
            granted.secrets,
        )

    def _open(self, allowed: PathsAllowed) -> None:
        if not allowed.is_for_writing:
            self._once = evolve(self._once, reads=self._once.reads + allowed.paths)
            return
        for path in allowed.paths:
            _make_if_missing(path)
        self._once = evolve(self._once, writes=self._once.writes + allowed.paths)


def _make_if_missing(path: Path) -> None:
    """A sandbox can only hold what exists."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
