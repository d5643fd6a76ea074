"""The transports of one service, each built when config.json first names it."""

from enso.operations import Env
from enso.transports.base import Health, Inbox, NobodyThere, Transport
from enso.transports.terminal import Terminal

REMOTE = ("telegram",)


class Transports:
    def __init__(self, env: Env) -> None:
        self._env = env
        self.terminal = Terminal()
        self._built: dict[str, Transport] = {"terminal": self.terminal}

    def get(self, name: str) -> Transport:
        if name not in self._built:
            if not getattr(self._env.config.transports, name, None):
                raise NobodyThere(f"{name.title()} is not configured.", hint="Run: enso setup")
            self._built[name] = self._build(name)
        return self._built[name]

    async def receive(self, name: str, inbox: Inbox) -> None:
        """Run a remote transport's receiver, from the moment it is configured."""
        await self._env.source.wait_until(lambda config: getattr(config.transports, name))
        await self.get(name).receive(inbox)

    def health(self) -> dict[str, Health]:
        settings = self._env.config.transports
        names = ["terminal", *(name for name in REMOTE if getattr(settings, name))]
        return {name: self.get(name).health for name in names}

    def _build(self, name: str) -> Transport:
        # Imported here, so that a service pays only for the platforms it uses.
        from enso.transports.telegram import Telegram

        return Telegram(self._env.source)
