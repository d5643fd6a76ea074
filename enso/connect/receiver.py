"""The process that waits for the pairing code. It ends when paired, expired or cancelled."""

from contextlib import suppress

import trio
from attrs import Factory, define, evolve

from enso.connect import store
from enso.connect.model import Pairing
from enso.core.errors import EnsoError
from enso.core.locks import locked
from enso.core.place import Place
from enso.core.times import now
from enso.home.log import start_logging
from enso.home.paths import Home
from enso.settings.format import config_source
from enso.transports.base import Incoming, Menu, Press, Transport
from enso.transports.hub import unpaired


@define
class PairingInbox:
    """An inbox that ignores every message but the pairing code."""

    home: Home
    pairing: Pairing
    transport: Transport
    paired: trio.Event = Factory(trio.Event)
    menu: Menu = Menu()

    async def accept(self, message: Incoming) -> None:
        origin = message.origin
        if self.pairing.accepts(origin, message.text, now()) and self.is_wanted():
            store.save(self.home, evolve(self.pairing, owner=origin))
            await self._say(origin.place, "Paired. Finish the setup in your terminal.")
            self.paired.set()
        elif message.addressed and self._is_bound(origin.binding):
            # Someone who already uses this Enso must not think that their message is in hand.
            await self._say(origin.place, "Enso is being set up. Send that again afterwards.")

    async def knock(self, message: Incoming) -> None:
        """Do nothing, since a transport that is pairing takes nobody for a stranger."""

    async def preview(self, message: Incoming) -> None:
        """Do nothing, since no turn is running that a `stop` could end."""

    async def overhear(self, message: Incoming) -> None:
        """Do nothing, since no request will follow."""

    async def edit(self, message: Incoming) -> None:
        """Do nothing, since no message is waiting."""

    async def press(self, press: Press) -> str:
        return "Enso is being set up."

    def is_wanted(self) -> bool:
        return store.load(self.home, Pairing) == self.pairing and now() < self.pairing.expires_at

    def _is_bound(self, binding: str) -> bool:
        try:
            return binding in config_source(self.home).current().bindings
        except EnsoError:
            return False

    async def _say(self, place: Place, text: str) -> None:
        with suppress(EnsoError):
            for part in self.transport.render(text):
                await self.transport.send(place, part)


async def wait_for_code(home: Home, pairing: Pairing) -> None:
    async with unpaired(pairing.transport, pairing.transport_settings(), home) as transport:
        inbox = PairingInbox(home, pairing, transport)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(transport.receive, inbox)
            while inbox.is_wanted():
                if transport.health.receiving:
                    store.listening_mark(home).touch()
                await trio.sleep(0.2)
            with trio.move_on_after(5 if store.load(home, Pairing) else 0):
                await inbox.paired.wait()
            nursery.cancel_scope.cancel()


def main() -> None:
    home = Home.locate()
    start_logging(home, "INFO", 0, 0, echo=False)
    with locked(store.receive_lock(home), wait=True):
        pairing = store.load(home, Pairing)
        if pairing and pairing.owner is None:
            trio.run(wait_for_code, home, pairing)


if __name__ == "__main__":
    main()
