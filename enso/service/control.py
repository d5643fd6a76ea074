"""The control socket, through which the CLI, the tools and the terminal reach the service."""

from contextlib import suppress
from typing import Never

import trio
from attrs import define

from actors import Actor, Context
from enso.home.layout import write_launcher
from enso.operations import Env, door


@define
class Control(Actor[Never]):
    """Listens on the socket. Stopping cancels the operations under way."""

    env: Env

    async def start(self, ctx: Context[Never]) -> None:
        await self._listen(ctx)
        ctx.spawn(self._listen_again_if_deleted, ctx)

    async def _listen_again_if_deleted(self, ctx: Context[Never]) -> None:
        """Keep the service within reach of commands and agents after `rm -rf runtime`."""
        home = self.env.home
        while True:
            await trio.sleep(self.env.clock.look_every)
            with suppress(OSError):
                if not home.socket.exists() and home.exists and not self.env.admission.is_sealed:
                    write_launcher(home)
                    await self._listen(ctx)

    async def _listen(self, ctx: Context[Never]) -> None:
        path = self.env.home.socket
        path.parent.chmod(0o700)
        path.unlink(missing_ok=True)  # The service lock is ours, so any old socket is dead.
        ctx.spawn(door.serve, self.env, await door.listener_at(path))

    async def receive(self, message: Never, ctx: Context[Never]) -> None:
        """Do nothing. This actor gets connections, not messages."""

    async def stop(self, ctx: Context[Never]) -> None:
        self.env.home.socket.unlink(missing_ok=True)
