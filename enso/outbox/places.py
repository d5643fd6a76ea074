"""Where a message goes when nothing says where."""

from enso.core.place import Place
from enso.operations import Env


def fallback_place(env: Env) -> Place:
    """Where Enso's own notices go: `notify`, else the default terminal."""
    return env.config.notify or Place("terminal", "default")


def callers_place(env: Env) -> Place:
    """Where the caller's messages go unless it says: its beat's or job's place, else its chat."""
    if saved := env.caller.get("BEAT_NOTIFY") or env.caller.get("JOB_NOTIFY"):
        return Place.parse(saved)
    return origin.place if (origin := env.caller.origin) else fallback_place(env)
