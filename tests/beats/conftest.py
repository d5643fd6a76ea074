import json
from datetime import timedelta

import pytest

from enso.core.client import PROTOCOL
from enso.core.times import now, to_ms
from enso.engine.wakeups import Tick
from enso.jobs import bundled
from tests.support.harness import eventually

REF = "HB-001"
RARELY = "0 0 29 2 *"


class Beats:
    """Drives one beat, HB-001."""

    def __init__(self, enso):
        self.enso = enso

    def definition(self, instructions="SAY: nothing", **keys):
        texts = {"title": "Refund", "completion": "It arrived", "allowed_actions": "Message me"}
        timing = {} if "at" in keys else {"schedule": RARELY, "llm_checks": True}
        return texts | timing | {"instructions": instructions} | keys

    def soon(self, seconds=0):
        return (now() + timedelta(seconds=seconds)).isoformat()

    def command(self, operation, **args):
        """A shell command that calls an operation, much quicker than `enso` would."""
        request = json.dumps({"ref": REF} | args)
        path = self.enso.user_home / f"{operation}.py"
        path.write_text(
            "import json, os, socket\n"
            "caller = {k: v for k, v in os.environ.items() if k.startswith('ENSO_')}\n"
            f"line = dict(protocol={PROTOCOL}, caller=caller, args={request})\n"
            f"line['operation'] = 'beats.{operation}'\n"
            f"os.chdir({str(self.enso.home.runtime)!r})\n"
            "s = socket.socket(socket.AF_UNIX); s.connect('control.sock')\n"
            "s.sendall(json.dumps(line).encode() + b'\\n'); print(s.makefile().readline())\n"
        )
        return f"RUN: {self.enso.command[0]} -IS {path}"

    async def create(self, instructions="SAY: nothing", caller=None, **keys):
        return await self.enso.call("beats.create", caller, **self.definition(instructions, **keys))

    async def do(self, verb, caller=None, **args):
        return await self.enso.call(f"beats.{verb}", caller, ref=REF, **args)

    async def check(self):
        """Make it due, and return it once it has been assessed."""
        due = to_ms(now())
        self.enso.sql("UPDATE _enso_beats SET next_at = ?, last_check_at = NULL", due)
        self.enso.env.wakeups.send(Tick())
        return await self.assessed()

    async def assessed(self):
        await eventually(lambda: self.enso.sql("SELECT 1 FROM _enso_beats WHERE last_check_at"))
        await eventually(lambda: not self.enso.env.admission.accepted)
        return await self.do("show")

    async def kinds(self):
        return [event["kind"] for event in await self.do("history")]

    def said(self):
        return [text for (text,) in self.enso.sql("SELECT text FROM _enso_outbox ORDER BY id")]


@pytest.fixture
def beats(enso, tmp_path, monkeypatch):
    """In a home without the bundled jobs."""
    monkeypatch.setattr(bundled, "TEMPLATES", tmp_path / "templates")
    return Beats(enso)
