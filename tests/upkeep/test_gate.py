import pytest

from enso.core.errors import EnsoError
from enso.core.locks import locked
from enso.engine.admission import Admission
from enso.install.runtime import Runtime
from enso.service import gate
from enso.service.run import AlreadyRunning
from tests.support.harness import eventually


@pytest.mark.parametrize(
    "seal, inside, watches, expected",
    [
        (False, False, False, False),
        (False, False, True, True),
        (False, True, False, True),
        (True, True, True, False),
    ],
)
def test_who_passes_a_closed_gate(enso, monkeypatch, seal, inside, watches, expected):
    Admission(enso.home).close("1", seal=seal)
    if inside:
        monkeypatch.setenv("ENSO_LINEAGE", "1@1/1")
    with gate.admitted(enso.home, watches=watches) as admitted:
        assert admitted is expected


def test_a_command_is_counted_while_it_runs(enso):
    lock = Admission(enso.home).commands_lock
    with gate.admitted(enso.home, watches=False) as admitted, locked(lock) as drained:
        assert admitted and not drained
    with locked(lock) as drained:
        assert drained


async def test_a_gate_that_nobody_will_open_is_not_waited_for(enso):
    Admission(enso.home).close("1", seal=True)
    with pytest.raises(EnsoError, match="enso update recover"):
        gate.outwait_update(enso.home)
    with pytest.raises(AlreadyRunning):
        async with enso.running():
            pass
    async with enso.offline():
        assert (await enso.call("upkeep.updates.recover"))["admitting"]


async def test_the_service_states_its_accepted_work(enso):
    runtime = Runtime(enso.home)
    async with enso.running() as env:
        with env.admission.working("a turn"):
            env.admission.close("1")
            await eventually(lambda: (daemon := runtime.daemon()) and not daemon.admitting)
            assert "a turn" in runtime.daemon().accepted
        await eventually(lambda: runtime.daemon().accepted == [])
    assert runtime.daemon() is None
