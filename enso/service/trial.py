"""Trying out a new release before the gate opens: `enso serve --trial`.

It migrates the database and runs the whole tree, but nobody can reach it and it can reach
nobody, so a rollback neither loses a message nor sends one twice.
"""

from collections.abc import Iterator

import trio
from attrs import evolve

from actors import Snapshot
from enso.config.file import ConfigSource
from enso.config.model import Config, TransportSettings
from enso.core.errors import EnsoError
from enso.home.paths import Home
from enso.home.version import version
from enso.install.model import trial_passed
from enso.service import run
from enso.wiring import open_env

SETTLE_SECONDS = 1.5  # Long enough for every actor to have handled the first tick.


class _Disconnected(ConfigSource):
    def current(self) -> Config:
        return evolve(super().current(), transports=TransportSettings())


def try_out(home: Home) -> None:
    """Raise unless the service starts, and stays up without a crash."""
    home.socket = home.runtime / "trial.sock"
    home.daemon = home.runtime / "trial.json"
    real = run.prepare(home, "serve")
    if not real.admission.is_sealed:
        raise EnsoError("A trial is a step of an update.", hint="Run: enso update apply")
    env = open_env(home, "serve", source=_Disconnected(home, real.source.format))

    async def main() -> list[str]:
        real.parts.transports.health()  # Builds each one, without connecting it.
        async with run.service(env, trial=True):
            await trio.sleep(SETTLE_SECONDS)
            tree = env.parts.tree
            assert tree is not None
            return list(_crashes(tree.snapshot()))

    crashes = trio.run(main)
    if crashes:
        raise EnsoError("; ".join(crashes))
    print(trial_passed(version()))


def _crashes(node: Snapshot) -> Iterator[str]:
    if node.last_error:
        yield f"{node.name} crashed ({node.last_error})"
    for child in node.children:
        yield from _crashes(child)
