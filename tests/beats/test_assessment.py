import json

from enso.beats.model import MAX_GATE_FAILURES, MAX_RUN_FAILURES
from enso.engine.wakeups import Tick
from tests.support.harness import eventually, is_running, until


async def test_a_one_shot_fires_at_its_second_without_a_tick(enso, beats):
    async with enso.running():
        await beats.create(beats.command("complete", message="Told"), at=beats.soon(0.5))
        beat = await beats.assessed()
    assert (beat["state"], beat["runs"][0]["status"]) == ("fulfilled", "ok")
    ((delay,),) = enso.sql("SELECT last_check_at - at FROM _enso_beats")
    assert 0 <= delay < 10_000
    (call,) = enso.calls()
    assert call["env"]["ENSO_BEAT_NOTIFY"] == "terminal:default"
    assert " late." not in call["prompt"]


async def test_after_downtime_it_is_assessed_once_and_told_how_late(enso, beats):
    async with enso.offline():
        await beats.create(beats.command("wait", message="Not yet"), schedule="@yearly")
    enso.sql("UPDATE _enso_beats SET next_at = created_at - 5 * 3600000")
    async with enso.running():
        beat = await beats.assessed()
    (call,) = enso.calls()
    assert "This run is 5h 0m late" in call["prompt"]
    assert beat["next_at"] > beats.soon()


async def test_one_whose_time_ran_out_expires_with_a_notice(enso, beats):
    async with enso.offline():
        await beats.create(at=beats.soon(-120), expires_at=beats.soon(-60))
    async with enso.running():
        (notice,) = await eventually(beats.said)
        assert (await beats.do("show"))["state"] == "expired"
    assert "expired before it could run" in notice
    assert enso.calls() == []


async def test_a_quiet_gate_starts_no_provider_and_writes_no_history(enso, beats):
    async with enso.running():
        await beats.create(gate_script="exit 1")
        await beats.do("resume")
        for _ in range(7):
            beat = await beats.check()
        assert await beats.kinds() == ["created", "resumed"]
    assert (beat["state"], beat["last_check"], beat["runs"]) == ("active", "quiet", [])
    assert enso.calls() == beats.said() == []


async def test_a_gate_that_crashes_stays_quiet_and_is_told_once(enso, beats):
    crash = "printf 'Traceback (most recent call last):\\nKeyError: hunter2\\n' >&2"
    async with enso.running():
        await beats.create(gate_script=f"[ -e mended ] || {crash}; exit 1")
        await beats.do("resume")
        for _ in range(2):
            beat = await beats.check()
        assert (beat["state"], beat["last_check"]) == ("active", "quiet")
        (notice,) = beats.said()
        assert ("crashes" in notice, "hunter2" in notice) == (True, False)
        mended = enso.home.heartbeat / "HB-001/mended"
        mended.touch()
        await beats.check()
        mended.unlink()
        await beats.check()
    assert beats.said() == [notice, notice]


async def test_evidence_stays_pending_until_a_run_settles_it(enso, beats):
    gate = 'echo "$ENSO_BEAT_CHECKPOINT" > seen; [ -e told ] && exit 1; touch told; echo SAY: paid'
    async with enso.running():
        await beats.create("SAY: I merely exit", gate_script=gate)
        await beats.do("resume")
        beat = await beats.check()
        assert (beat["state"], beat["pending"][0]["message"]) == ("active", "SAY: paid")
        settle = beats.command("wait", message="Seen", checkpoint="1042")
        await beats.do("update", changes={"instructions": settle})
        assert (await beats.check())["pending"] == []
        await beats.check()
    _, second = enso.calls()
    assert "\n    SAY: paid" in second["prompt"]
    assert "\n    SAY: I merely" not in second["prompt"]
    assert "\n    I merely exit" in second["prompt"]
    assert (enso.home.heartbeat / "HB-001/seen").read_text() == "1042\n"


async def test_a_follow_up_wakes_the_agent_through_a_quiet_gate(enso, beats):
    async with enso.running():
        settle = beats.command("wait", message="Chased")
        await beats.create(settle, gate_script="exit 1", followup_at=beats.soon())
        await beats.do("resume")
        beat = await beats.assessed()
    assert (beat["followup_at"], beat["runs"][0]["settled"]) == (None, True)
    assert "Follow-up due: " in enso.calls()[0]["prompt"]


async def test_a_failing_gate_never_starts_the_agent_and_pauses_the_beat(enso, beats):
    gate = "echo hunter2 >&2; echo ENSO_ERROR: signed out >&2; exit 2"
    async with enso.running():
        await beats.create(gate_script=gate, followup_at=beats.soon())
        await beats.do("resume")
        states = [(await beats.assessed())["state"]]
        states += [(await beats.check())["state"] for _ in range(MAX_GATE_FAILURES - 1)]
        assert await beats.kinds() == ["created", "resumed", "gate_failed", "paused"]
    assert states[-2:] == ["active", "paused"]
    (notice,) = beats.said()
    assert "signed out" in notice
    assert "hunter2" not in notice
    assert enso.calls() == []


async def test_a_failing_agent_is_retried_and_then_paused(enso, beats):
    async with enso.running():
        await beats.create("FAIL: boom", at=beats.soon())
        assert (await beats.assessed())["followup_at"] > beats.soon(60)
        for _ in range(MAX_RUN_FAILURES - 1):
            beat = await beats.check()
    assert beat["state"] == "paused"
    (notice,) = beats.said()
    assert "boom" in notice
    assert "enso heartbeat resume HB-001" in notice


async def test_cancelling_a_beat_ends_its_run(enso, beats):
    async with enso.running():
        await beats.create("SLEEP: 60", at=beats.soon())
        (call,) = await eventually(enso.calls)
        await beats.do("cancel", message="Never mind")
        assert (await beats.assessed())["runs"][0]["status"] == "stopped"
    assert not is_running(call["pid"])


async def test_a_stop_of_the_service_closes_the_run(enso, beats):
    async with enso.running():
        await beats.create("SLEEP: 60", at=beats.soon())
        await eventually(enso.calls)
    assert enso.sql("SELECT status FROM _enso_runs") == [("interrupted",)]
    assert "may already have acted" in beats.said()[0]


async def test_a_kill_in_the_middle_of_a_keyed_action_repeats_nothing(enso, beats):
    sent = enso.home.workspace("default") / "sent"
    email = "RUN: enso heartbeat action $ENSO_BEAT email && echo once >> sent && sleep 60"
    service = enso.serve()
    definition = json.dumps(beats.definition(email, at=beats.soon()))
    enso.cli("heartbeat", "create", "--file", "-", input=definition)
    until(lambda: sent.exists() and sent.read_text())
    service.kill()
    service.wait()
    async with enso.running():
        await eventually(lambda: any("HB-001 (Refund) is paused" in t for t in beats.said()))
        assert len(enso.calls()) == 1
        enso.sql("UPDATE _enso_beats SET last_check_at = NULL")
        await beats.do("resume")
        beat = await beats.assessed()
    assert "uncertain" in beat["runs"][0]["output"]
    assert beat["actions"][0]["status"] == "uncertain"
    assert sent.read_text() == "once\n"


async def test_nothing_is_checked_while_heartbeat_is_off(enso, beats):
    enso.configure(heartbeat={"enabled": False})
    async with enso.running():
        assert "heartbeat.enabled" in (await beats.create(at=beats.soon()))["warnings"][0]
    assert enso.sql("SELECT last_check FROM _enso_beats") == [(None,)]


async def test_a_spent_budget_holds_a_beat_until_there_is_more(enso, beats):
    enso.configure(agent={"daily_budget_usd": 0})
    async with enso.running() as env:
        await beats.create(beats.command("complete", message="Done"), at=beats.soon())
        await eventually(beats.said)
        assert enso.calls() == []
        enso.configure(agent={"daily_budget_usd": 5})
        env.wakeups.send(Tick())
        assert (await beats.assessed())["state"] == "fulfilled"


async def test_closed_beats_are_pruned_and_their_refs_never_return(enso, beats):
    async with enso.offline():  # The day's one sweep comes as the service starts.
        await beats.create(gate_script="exit 1")
        await beats.do("cancel", message="Old")
    enso.sql("UPDATE _enso_beats SET closed_at = closed_at - 31 * 86400000")
    async with enso.running():
        await eventually(lambda: not enso.sql("SELECT 1 FROM _enso_beats"))
        assert enso.sql("SELECT 1 FROM _enso_beat_events") == []
        assert (await beats.create())["ref"] == "HB-002"
    assert not (enso.home.heartbeat / "HB-001").exists()
