"""The process that outlives the service: `python -m enso.update.helper ERRAND [ARGUMENT]`."""

import sys

import trio

from enso.core.errors import EnsoError
from enso.core.polling import poll_until
from enso.home.paths import Home
from enso.install.managers import manager_for
from enso.install.runtime import Runtime
from enso.install.units import SERVICE
from enso.update import updater

IDLE_PATIENCE = 600


async def when_idle(runtime: Runtime, verb: str) -> None:
    """Stop, restart or remove the unit, once the turn that asked for it has sent its reply."""

    def is_idle() -> bool:
        daemon = runtime.daemon()
        return daemon is None or not daemon.accepted

    await trio.sleep(1.5)  # daemon.json is up to a second behind.
    await poll_until(is_idle, IDLE_PATIENCE)
    await getattr(manager_for(SERVICE), verb)()


def main(errand: str, argument: str = "") -> None:
    runtime = Runtime(Home.locate())
    try:
        if errand == "unit":
            trio.run(when_idle, runtime, argument)
        elif errand == "apply":
            trio.run(updater.apply, runtime, argument)
        else:
            trio.run(updater.recover, runtime)
    except EnsoError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
