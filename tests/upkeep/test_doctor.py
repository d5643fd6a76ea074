import pytest

from enso.core.files import write_atomic
from enso.core.place import Place
from enso.engine.wakeups import Tick
from enso.outbox import store as outbox
from enso.upkeep.doctor import examine
from enso.wiring import open_env
from tests.support.bot_api import BotApi
from tests.support.harness import eventually

MARK = "SELECT 1 FROM _enso_notices WHERE subject = 'config'"


async def problems(enso, level="error", **options):
    found = await examine(open_env(enso.home, "command"), **options)
    assert all(finding.fix for finding in found if finding.level != "ok")
    return {finding.area: finding for finding in found if finding.level == level}


async def test_a_new_home_has_no_error_and_is_left_without_a_database(enso):
    assert await problems(enso) == {}
    assert "service" in await problems(enso, "warning")
    assert not enso.home.db.exists()


async def test_one_fault_hides_no_other(enso):
    enso.home.db.write_bytes(b"not a database" * 100)
    (enso.home.jobs / "bad").mkdir()
    (enso.home.jobs / "bad/JOB.md").write_text("no header")
    (enso.home.workspace("default") / "CLAUDE.md").unlink()
    enso.configure(providers={"claude": {"path": "absent"}})
    enso.home.maintenance.write_text("{}")
    areas = {"database", "workspace default", "updates"}
    assert set(await problems(enso)) == areas | {"jobs", "providers"}
    enso.home.config.write_text('{"version": 1,\n}')
    found = await problems(enso, quick=True)
    assert set(found) == areas | {"config"} and "line 1, column 14" in found["config"].message


async def test_only_the_full_form_reads_every_page(enso):
    async with enso.offline():
        enso.sql("CREATE TABLE mine AS SELECT zeroblob(3000) AS x UNION ALL SELECT zeroblob(3001)")
    with enso.home.db.open("r+b") as db:
        db.seek(-4096, 2)
        db.write(b"\xff" * 4096)
    assert await problems(enso, quick=True) == {}
    assert "enso restore" in (await problems(enso))["database"].fix


async def test_programs_are_looked_for_on_the_units_path(enso, manager, monkeypatch, tmp_path):
    enso.script("claude", "").write_text("#!/usr/bin/env late-node\n")
    async with enso.offline():
        await enso.call("upkeep.units.install", start=False)
    (tmp_path / "late-node").touch(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:", prepend=":")
    found = (await problems(enso))["providers"]
    assert "late-node is not on the service's PATH" in found.message
    assert "enso service install" in found.fix


async def test_a_transport_that_is_refused_is_an_error(enso):
    with BotApi() as bot:
        enso.configure(**bot.config())
        enso.configure(transports={"telegram": {"bot_token": "7654321:" + "w" * 35}})
        async with enso.running():
            await eventually(enso.home.daemon.exists)
            report = await enso.call("upkeep.doctor.run", quick=True)
    assert [f["area"] for f in report["findings"] if f["level"] == "error"] == ["transports"]


async def test_the_audit_job_wakes_its_agent_once_for_each_new_problem(enso):
    async def audit():
        return (await enso.call("jobs.run", name="enso-audit"))["status"]

    async with enso.running() as env:
        assert await audit() == "no_work"
        id = await env.db.write(outbox.add_reply, Place("telegram", "1"), "hi", None)
        enso.sql("UPDATE _enso_outbox SET state = 'parked', error = 'blocked' WHERE id = ?", id)
        assert [await audit(), await audit()] == ["ok", "no_work"]
    [call] = enso.calls()
    assert "is parked: blocked" in call["prompt"] and f"enso message retry {id}" in call["prompt"]


async def test_an_invalid_edit_is_reported_once_where_the_owner_talks(enso):
    def notices():
        sql = "SELECT place, text FROM _enso_outbox WHERE text LIKE '%last valid%'"
        return enso.sql(sql)

    with BotApi() as bot:
        enso.configure(**bot.config())
        valid = enso.home.config.read_text()
        async with enso.running() as env:
            bot.say("SAY: this is where I talk")
            await eventually(bot.replies)
            for times in (1, 2):
                write_atomic(enso.home.config, valid + ",")
                bot.say(f"SAY: still here {times}")
                await eventually(lambda: f"still here {times}" in bot.replies())  # noqa: B023
                for _ in range(3):
                    env.wakeups.send(Tick())
                    await eventually(lambda: len(notices()) == times)  # noqa: B023
                write_atomic(enso.home.config, valid)
                env.wakeups.send(Tick())
                await eventually(lambda: not enso.sql(MARK))
    assert [place for place, _ in notices()] == ["telegram:42"] * 2
    assert "line 1" in notices()[0][1]


@pytest.mark.parametrize("words, offered", [("enso doc", "doctor"), ("enso update re", "recover")])
def test_the_shell_completes_commands(enso, words, offered):
    typed = {"COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    done = enso.cli(env=typed | {"_ENSO_COMPLETE": "bash_complete"})
    assert done.stdout.split() == [f"plain,{offered}"]


def test_the_completion_script_is_for_the_enso_command(enso):
    assert "_ENSO_COMPLETE=zsh_complete enso" in enso.cli("completion", "ZSH").stdout
