import json
from contextlib import suppress
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.beats import lifecycle, store, verdicts
from enso.beats.audit import audit
from enso.beats.model import MAX_WAITS, Beat
from enso.config.agents import OFFLINE
from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.core.times import now
from enso.engine import Caller
from enso.store.schema import open_writer

CHAT = {"ENSO_ORIGIN_TRANSPORT": "telegram", "ENSO_ORIGIN_CHANNEL": "42"}


async def test_agent_zone_and_destination_are_saved_at_creation(enso, beats):
    enso.configure(timezone="Europe/Berlin")
    async with enso.offline():
        made = await beats.create(caller=CHAT, at="2126-07-01 09:00", allowed_actions=["a", "b"])
        enso.configure(defaults={"model": "sonnet"})
        shown = await enso.call("beats.show", ref="hb-1")
    assert (made["ref"], made["state"], made["allowed_actions"]) == ("HB-001", "active", "a\nb")
    assert "enso service install" in made["warnings"][0]
    assert shown["next_at"] == "2126-07-01T09:00:00+02:00"
    assert (shown["notify"], shown["agent"]["model"]) == ("telegram:42", "opus")


async def test_a_home_without_a_config_uses_the_offline_agent(enso, beats):
    enso.home.config.unlink()
    async with enso.offline():
        assert (await beats.create())["agent"]["provider"] == "offline"
        assert (await beats.do("update", changes={"title": "New"}))["revision"] == 2


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"llm_checks": False}, "llm_checks: without a gate"),
        ({"at": "2126-01-01", "schedule": "@daily"}, "at: give either"),
        ({"at": "01/02/2126"}, "at: .* year first"),
        ({"at": "2126-01-02", "expires_at": "2126-01-01"}, "expires_at: must be later"),
        ({"schedule": "0 0 9 * * *"}, "schedule: .* seconds"),
        ({"timezone": "Berlin"}, "timezone: "),
        ({"title": " "}, "title: must not be empty"),
        ({"gate": "other.sh"}, "gate: write"),
        ({"workspace": "nowhere"}, "workspace: There is no"),
        ({"expires": "2126-01-01"}, 'did you mean "expires_at"'),
        ({"agent": {"provider": "codex", "model": "m", "effort": "high"}}, "agent: provider codex"),
    ],
)
async def test_a_bad_definition_is_refused_by_key(enso, beats, keys, problem):
    async with enso.offline():
        with pytest.raises(EnsoError, match=problem):
            await beats.create(**keys)
        assert await enso.call("beats.list", all=True) == []


async def test_a_gated_beat_is_paused_until_its_gate_is_there(enso, beats):
    async with enso.offline():
        assert (await beats.create(gate="gate.sh"))["state"] == "paused"
        with pytest.raises(EnsoError, match="no gate yet"):
            await beats.do("resume")
        await beats.do("update", changes={"gate_script": "echo paid"})
        assert (await beats.do("check"))["stdout"] == "paid\n"
        assert (await beats.do("resume"))["state"] == "active"
        assert await beats.kinds() == ["created", "updated", "resumed"]


async def test_an_update_is_a_patch_that_can_insist_on_a_revision(enso, beats):
    async with enso.offline():
        made = await beats.create(expires_at="2127-01-01")
        await beats.do("update", changes=made | {"title": "Edited"}, if_revision=1)
        with pytest.raises(EnsoError, match="revision 2, not 1"):
            await beats.do("update", changes={"title": "Stale"}, if_revision=1)
        beat = await beats.do("update", changes={"at": "2126-01-01", "expires_at": None})
    assert (beat["title"], beat["schedule"], beat["expires_at"]) == ("Edited", None, None)
    assert beat["next_at"] == "2126-01-01T00:00:00+00:00"


async def test_a_closed_beat_stays_closed(enso, beats):
    async with enso.offline():
        await beats.create()
        await beats.do("cancel", message="Not needed")
        for verb in ("pause", "resume", "complete", "wait"):
            with pytest.raises(EnsoError, match="already cancelled"):
                await beats.do(verb, message="x")
        assert await enso.call("beats.list") == []


async def test_only_a_key_that_failed_may_be_tried_again(enso, beats):
    async with enso.offline() as env:
        await beats.create()
        await beats.do("action", key="mail")
        for status in ("uncertain", "failed"):
            with pytest.raises(EnsoError, match="uncertain"):
                await beats.do("action", key="mail")
            warned = await env.db.read(audit, enso.home, env.config)
            assert len(warned) == (status == "failed")
            await beats.do("action_result", key="mail", status=status)
        await beats.do("action", key="mail")
        await beats.do("action_result", key="mail", status="succeeded")
        for verb, more in (("action", {}), ("action_result", {"status": "failed"})):
            with pytest.raises(EnsoError, match="already succeeded"):
                await beats.do(verb, key="mail", **more)


async def test_a_run_acts_only_on_its_own_beat_and_within_its_brief(enso, beats):
    async with enso.offline():
        await beats.create()
        with pytest.raises(EnsoError, match="a run of HB-002"):
            await beats.do("complete", {"ENSO_BEAT": "HB-002"}, message="x")
        with pytest.raises(EnsoError, match="no longer speaks"):
            await beats.do(
                "complete", {"ENSO_BEAT": "HB-001", "ENSO_BEAT_RUN_ID": "7"}, message="x"
            )
        with pytest.raises(EnsoError, match="its own allowed_actions"):
            await beats.do("update", {"ENSO_BEAT": "HB-001"}, changes={"allowed_actions": "All"})


def draft(**keys):
    texts = ("Title", "Do it", "Done", "None", "default")
    beat = (0, "", "active", 1, *texts, OFFLINE, Place("terminal", "default"), now())
    return Beat(*beat, next_at=now(), **keys)


def test_a_beat_that_never_resolves_pauses_and_says_so(tmp_path):
    db = open_writer(tmp_path / "enso.db")
    with db:
        beat = lifecycle.create(db, draft(), Caller())
        while beat.state == "active":
            run = verdicts.assess(db, beat, None, beat.due_at).run
            agent = Caller({"ENSO_BEAT": beat.ref, "ENSO_BEAT_RUN_ID": str(run.id)})
            lifecycle.wait(db, beat.ref, agent, "Not yet", None, None)
            beat = verdicts.end_run(db, beat.ref, "ok", "", "", now())
    assert (beat.state, run.id) == ("paused", MAX_WAITS)
    assert "unresolved" in db.execute("SELECT text FROM _enso_outbox").get
    db.close()


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    connection = open_writer(tmp_path_factory.mktemp("beats") / "enso.db")
    connection.pragma("synchronous", "off")
    yield connection
    connection.close()


STEPS = ("quiet", "ready", "failed", "ok", "error", "interrupted", "wait", "pause", "resume", "act")


@given(st.sampled_from([None, "@daily"]), st.lists(st.sampled_from(STEPS), min_size=8, max_size=40))
def test_an_active_beat_always_has_a_future_and_a_key_is_granted_once(db, schedule, steps):
    beat, granted = lifecycle.create(db, draft(schedule=schedule), Caller()), 0
    ref, later = beat.ref, now()
    for step in steps:
        later += timedelta(days=2)
        run = store.current_run(db, beat.id)
        agent = Caller({"ENSO_BEAT": ref, "ENSO_BEAT_RUN_ID": str(run.id)} if run else {})
        with suppress(EnsoError), db:
            if step in ("quiet", "ready", "failed"):
                verdicts.assess(db, beat, verdicts.GateAnswer(step, "news"), later)
            elif step in ("ok", "error", "interrupted"):
                verdicts.end_run(db, ref, step, "", "", later)
            elif step == "wait":
                lifecycle.wait(db, ref, agent, "x", None, None)
            elif step == "pause":
                lifecycle.pause(db, ref, Caller(), "")
            elif step == "resume":
                lifecycle.resume(db, ref, Caller(), "", None)
            else:
                granted += bool(lifecycle.begin_action(db, ref, agent, "mail", ""))
        beat = store.find(db, ref)
        assert beat.state == "paused" or beat.due_at or store.current_run(db, beat.id)
    assert granted <= 1


@pytest.mark.slow
def test_from_the_command_line(enso, beats):
    enso.serve()
    definition = json.dumps(beats.definition(gate_script="echo paid"))
    assert enso.json("heartbeat", "create", "--file", "-", input=definition)["state"] == "paused"
    assert "ready\n    paid" in enso.cli("heartbeat", "check", "HB-001").stdout
    assert "Next: " in enso.cli("heartbeat", "resume", "HB-001").stdout
    enso.cli("heartbeat", "note", "HB-001", "Promised by Friday")
    enso.cli("heartbeat", "action", "HB-001", "mail")
    enso.cli("heartbeat", "action-result", "HB-001", "mail", "--status", "succeeded")
    assert enso.json("heartbeat", "action", "HB-001", "mail", code=1)["ok"] is False
    assert "mail: succeeded" in enso.cli("heartbeat", "show", "HB-001").stdout
    enso.cli("heartbeat", "complete", "HB-001", "--message", "Paid")
    assert "Promised by Friday" in enso.cli("heartbeat", "history", "HB-001").stdout
    assert enso.json("heartbeat", "history", "HB-001")["events"][0]["kind"] == "created"
    assert "fulfilled" in enso.cli("heartbeat", "list", "--all").stdout
