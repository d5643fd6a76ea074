from datetime import timedelta
from functools import partial

import pytest

from enso.core.times import now, to_ms
from enso.engine.wakeups import Tick
from enso.jobs import bundled
from tests.support.harness import eventually

HEADER = {
    "name": "A job",
    "workspace": "default",
    "enabled": "true",
    "schedule": "0 0 29 2 *",
    "provider": "claude",
    "model": "opus",
    "effort": "high",
}


class Jobs:
    def __init__(self, enso):
        self.enso = enso

    def write(self, name="demo", prompt="SAY: done", *, prerun=None, postrun=None, **header):
        directory = self.enso.home.jobs / name
        directory.mkdir(parents=True, exist_ok=True)
        for hook, script in {"prerun": prerun, "postrun": postrun}.items():
            if script:
                (directory / f"{hook}.sh").write_text(script)
                header[hook] = f"{hook}.sh"
        lines = [f"{key}: {value}" for key, value in (HEADER | header).items() if value is not None]
        (directory / "JOB.md").write_text("\n".join(["---", *lines, "---", prompt]))
        return directory

    def daily(self, minutes_ago=1):
        """A schedule whose last slot has just passed, and whose next is far off."""
        slot = now() - timedelta(minutes=minutes_ago)
        return f"{slot.minute} {slot.hour} * * *"

    async def run(self, name="demo", **request):
        return await self.enso.call("jobs.run", name=name, **request)

    async def tick(self):
        """Have the scheduler go through a whole tick."""
        last = "SELECT 1 FROM _enso_marks WHERE name = 'jobs.last_tick' AND value >= ?"
        for _ in range(2):  # The first to end may have been half done already.
            started = now().isoformat()
            self.enso.env.wakeups.send(Tick())
            await eventually(partial(self.enso.sql, last, started))

    async def rewind(self, hours=1):
        """Make it look as if Enso last saw the jobs that long ago, and tick."""
        await self.tick()
        self.enso.sql("UPDATE _enso_jobs SET cursor = ?", to_ms(now() - timedelta(hours=hours)))
        await self.tick()

    async def fire(self):
        """Have the only job's last slot fire anew, and return the run's status."""
        before = len(self.statuses())
        await self.rewind()
        await eventually(lambda: self.statuses()[before:] not in ([], ["running"]))
        await eventually(lambda: not self.enso.env.admission.accepted)
        return self.statuses()[-1]

    def statuses(self):
        return [status for (status,) in self.enso.sql("SELECT status FROM _enso_runs ORDER BY id")]

    def said(self):
        return [text for (text,) in self.enso.sql("SELECT text FROM _enso_outbox ORDER BY id")]


@pytest.fixture
def jobs(enso, tmp_path, monkeypatch):
    """In a home without the bundled jobs."""
    enso.remove_bundled_jobs()
    monkeypatch.setattr(bundled, "TEMPLATES", tmp_path / "templates")
    return Jobs(enso)
