"""The day's overview, for the command line."""

import apsw
from attrs import evolve, frozen

from enso.agenda.fetching import read_day
from enso.config.model import Config
from enso.home.paths import Home
from enso.jobs.files import load_jobs
from enso.operations import ROUTINE, Env, Nothing, operation
from enso.today.gather import gather
from enso.today.model import Today, View
from enso.today.text import Writer

NO_SERVICE = "No lasting Enso service is running, so nothing happens on time. Run: enso serve"


@frozen
class Shown:
    today: Today
    text: str


@operation("today.show", effect=ROUTINE, watches=True)
async def show(request: Nothing, env: Env) -> Shown:
    today = await read_today(env, is_private=env.caller.is_operator)
    writer = Writer(env.config.zone, is_markdown=False, is_for_agent=not env.caller.is_operator)
    return Shown(today, writer.day(today))


async def read_today(env: Env, *, is_private: bool = False) -> Today:
    calendar = await read_day(env.home, env.config.zone)
    has_service = env.parts.tree is not None
    platforms = env.parts.transports.health() if has_service and env.mode == "serve" else {}
    view = View(has_service, platforms, is_private)
    today = evolve(await env.db.read(_gather, env.home, env.config, view), calendar=calendar)
    if env.unattended:
        return evolve(today, warnings=[NO_SERVICE])
    return today


def _gather(db: apsw.Connection, home: Home, config: Config, view: View) -> Today:
    return gather(db, config, load_jobs(home, config), view)
