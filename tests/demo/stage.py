"""A real service with a scripted agent and a clock that can be wound back."""

import itertools
import json
import random
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

from enso.engine.wakeups import Tick
from tests.support.bot_api import OWNER, BotApi
from tests.support.calendars import Server
from tests.support.harness import Enso, eventually


class Clock(datetime):
    behind = timedelta()

    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) - cls.behind


class Stage:
    def __init__(self, enso, telegram, site):
        self.enso, self.telegram, self.call = enso, telegram, enso.call
        self.site = site  # A web server, for the calendar's feed.
        self.chance = random.Random(8)
        self.routines = {}  # For each scheduled job, a function that gives its next cue.
        self._cues = enso.user_home / "cues"
        self._cues.mkdir()
        self._numbers = itertools.count()

    def cue(self, say="Done.", **act):
        """Queue what the next agent does: `ask`, `run`, `sleep`, then `say` or `fail`."""
        cue = {"say": say, "cost": round(self.chance.uniform(0.04, 0.3), 4), **act}
        (self._cues / f"{next(self._numbers):05}.json").write_text(json.dumps(cue))

    async def played(self, *, wait_for_end=True):
        accepted = self.enso.env.admission.accepted
        await eventually(lambda: not any(self._cues.glob("*.json")))
        await eventually(lambda: not (wait_for_end and accepted))

    async def talk(self, text, reply, workspace=None, **act):
        """One exchange: on Telegram, or in a workspace's terminal."""
        self.cue(reply, **act)
        if workspace:
            await self.enso.ask(text, workspace)
        else:
            self.telegram.say(text)
        await self.played()

    async def ago(self, **span):
        """Let time pass until so long before the real present, running each job on its slots."""
        goal = datetime.now(UTC) - timedelta(**span)
        while (due := await self._next_slot()) and due[0] < goal:
            await self._fire(*due)
        Clock.behind = timedelta(**span)

    async def _next_slot(self):
        jobs = [job for job in await self.call("jobs.list") if job["next_runs"]]
        return min(
            ((datetime.fromisoformat(j["next_runs"][0]), j["name"]) for j in jobs), default=None
        )

    async def _fire(self, slot, name):
        if cue := self.routines[name](datetime.now(UTC) - slot):
            self.cue(**cue)
        Clock.behind = datetime.now(UTC) - slot
        self.enso.env.wakeups.send(Tick())
        sql = "SELECT 1 FROM _enso_runs WHERE job = ? AND slot = ? AND ended_at IS NOT NULL"
        await eventually(lambda: self.enso.sql(sql, name, int(slot.timestamp() * 1000)))


@asynccontextmanager
async def staged(enso: Enso, days):
    """Run the service of a new home whose clock starts so many days back."""
    enso.prepare()
    enso.remove_bundled_jobs()
    enso.script(
        "claude", f'exec "{sys.executable}" -IS "{Path(__file__).with_name("agent.py")}" "$@"'
    )
    Clock.behind = timedelta(days=days)
    with BotApi() as telegram, Server() as site, patch("enso.core.times.datetime", Clock):
        enso.configure(**telegram.config())
        enso.configure(transports={"telegram": {"notify": str(OWNER)}})
        async with enso.offline():  # The bundled jobs would take the cues of the story's.
            for job in await enso.call("jobs.list"):
                await enso.call("jobs.update", name=job["name"], enabled=False)
        async with enso.running():
            yield Stage(enso, telegram, site)
