import json
import sys

import pytest
import trio

from enso.core.locks import locked
from tests.support.harness import eventually, is_running, until

ONE_FOLLOWUP = '[ "$ENSO_RUN_ATTEMPT" = 2 ] || { echo "SAY: better"; exit 10; }'
REPORT = 'echo "$ENSO_RUN_STATUS $ENSO_RUN_ATTEMPT $ENSO_RUN_FOLLOWUPS_REMAINING $(cat)" >> seen\n'


async def test_a_plain_job_is_one_turn_in_a_fresh_session_and_reports_its_usage(enso, jobs):
    jobs.write(enabled="false")
    async with enso.offline():
        ran = await jobs.run()
    assert ran.items() >= {"ok": True, "status": "ok", "output": "done", "exit_code": 0}.items()
    (call,) = enso.calls()
    assert "--session-id" in call["argv"]
    assert enso.sql("SELECT kind, cost_usd FROM _enso_usage") == [("job", 0.01)]
    assert call["cwd"] == str(enso.home.workspace("default"))
    assert (call["env"]["ENSO_JOB"], call["env"]["ENSO_RUN_ID"]) == ("demo", str(ran["run_id"]))


async def test_input_reaches_the_prerun_and_the_prompt_and_is_not_expanded(enso, jobs):
    jobs.write(prompt="SAY: {{prerun_output}} / {{input}}", prerun='echo "<$(cat)>"')
    async with enso.offline():
        assert (await jobs.run(input=r"{{input}}\1"))["output"] == r"<{{input}}\1> / {{input}}\1"


@pytest.mark.parametrize(
    ("prerun", "status", "error"),
    [
        ("exit 1", "no_work", None),
        ("echo secret >&2; exit 2", "prerun_error", "The check exited with status 2."),
        ("echo ENSO_ERROR: no VPN >&2; exit 3", "prerun_error", "status 3: no VPN"),
        ("sleep 60", "prerun_error", "was stopped after 1s."),
        ("head -c 2000000 /dev/zero", "prerun_error", "limit of 1,048,576 bytes."),
    ],
)
async def test_a_closed_gate_starts_no_provider(enso, jobs, prerun, status, error):
    timeout = 1 if "sleep" in prerun else 60
    directory = jobs.write(prerun=prerun, prerun_timeout=timeout, postrun=REPORT + "exit 10")
    async with enso.offline():
        ran = await jobs.run()
    assert ran["status"] == status
    assert ran["error"].endswith(error) if error else ran["ok"]
    assert (directory / "seen").read_text() == f"{status} 0 0 \n"
    assert enso.calls() == jobs.said() == []


@pytest.mark.parametrize(("start", "end"), [("", "\r\n"), ("\ufeff", "\n"), ("\ufeff", "\r\n")])
async def test_a_script_saved_on_windows_runs_like_a_clean_one(enso, jobs, start, end):
    script = start + end.join(["if true; then", 'echo "$(basename "$0") got $(cat)"', "fi", ""])
    jobs.write(prompt="SAY: <{{prerun_output}}>", prerun=script)
    async with enso.offline():
        assert (await jobs.run(input="this"))["output"] == "<prerun.sh got this>"


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("", "\r\n"), ("\ufeff", "\n")])
async def test_such_a_script_finds_itself_and_its_neighbours(enso, jobs, start, end):
    lines = [
        "#!/bin/bash",
        "set -eu; cd /",
        'here="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"',
        'source "$(dirname "${BASH_SOURCE[0]}")/library.sh"',
        '[[ "${BASH_SOURCE[0]}" == "$0" ]] && echo "$here $(realpath "$0") $word $LINENO"',
    ]
    directory = jobs.write(prompt="SAY: {{prerun_output}}", prerun=start + end.join(lines))
    (directory / "library.sh").write_text('word=$(basename "${BASH_SOURCE[0]}")\n')
    async with enso.offline():
        assert (await jobs.run())["output"] == f"{directory} {directory}/prerun.sh library.sh 5"
    assert sorted(path.name for path in directory.iterdir()) == [
        "JOB.md",
        "library.sh",
        "prerun.sh",
    ]


async def test_a_crashing_python_prerun_is_no_work_but_flagged(enso, jobs):
    jobs.write(prerun=f"{sys.executable} -IS -c 'import imap_client'")
    async with enso.offline():
        assert (await jobs.run())["status"] == "no_work"
        assert "imap_client" in (await enso.call("jobs.list"))[0]["warnings"][0]
        assert "traceback" in (await enso.call("jobs.runs.show", id=1))["note"]


async def test_a_follow_up_resumes_the_session_without_the_prerun(enso, jobs):
    directory = jobs.write(prerun="true", postrun=REPORT + ONE_FOLLOWUP)
    async with enso.offline():
        assert (await jobs.run())["output"] == "better"
        attempts = (await enso.call("jobs.runs.show", id=1))["attempts"]
        await jobs.run()
    assert [each["kind"] for each in attempts] == ["prerun", *["provider", "postrun"] * 2]
    assert (directory / "seen").read_text().startswith("ok 1 2 done\nok 2 1 better\n")
    first, second, fresh, _ = enso.calls()
    assert first["session"] == second["session"] != fresh["session"]
    assert second["prompt"] == "SAY: better"


@pytest.mark.parametrize(
    ("job", "turns", "error"),
    [
        ({"postrun": "echo again; exit 10"}, 3, "still objected after 2 more turns"),
        ({"postrun": "echo again; exit 10", "max_followups": 0}, 1, "after 0 more turns"),
        ({"postrun": "exit 10"}, 1, "printed no message"),
        ({"postrun": "exit 1"}, 1, "closing script exited with status 1"),
        ({"postrun": "echo again; exit 10", "prompt": "FAIL: broken"}, 1, "broken"),
    ],
)
async def test_a_failed_check_or_provider_fails_the_run(enso, jobs, job, turns, error):
    jobs.write(**job)
    async with enso.offline():
        ran = await jobs.run()
    assert (ran["status"], len(enso.calls())) == ("error", turns)
    assert error in ran["error"]


async def test_a_follow_up_without_its_session_is_remarked_on(enso, jobs):
    jobs.write(postrun=ONE_FOLLOWUP)
    (enso.home.root / "sessions-are-gone").touch()
    async with enso.offline():
        assert "lost its session" in (await jobs.run())["note"]


async def test_a_spent_budget_skips_the_run_before_its_prerun(enso, jobs):
    enso.configure(agent={"daily_budget_usd": 0})
    directory = jobs.write(prerun="touch seen")
    async with enso.offline():
        ran = await jobs.run()
    assert (ran["status"], "daily budget" in ran["error"]) == ("skipped", True)
    assert not (directory / "seen").exists()


async def test_turns_share_one_allowance(enso, jobs):
    jobs.write(prompt="SLEEP: 0.6", postrun="echo SLEEP: 0.6; exit 10", timeout=1)
    async with enso.offline():
        assert (await jobs.run())["status"] == "timeout"


async def test_overlap_is_skipped_and_cancelling_closes_the_row_without_hooks(enso, jobs):
    directory = jobs.write(prompt="SLEEP: 60", postrun=REPORT, concurrency_group="My_mail")
    jobs.write("peer", prerun="true", concurrency_group="My_mail")
    async with enso.offline():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(jobs.run)
            (call,) = await eventually(enso.calls)
            again, peer = await jobs.run(), await jobs.run("peer")
            nursery.cancel_scope.cancel()
        assert (again["status"], again["run_id"], again["ok"]) == ("skipped", None, False)
        assert (peer["status"], peer["run_id"]) == ("skipped", 2)
        assert (await jobs.run("peer"))["ok"]
    assert jobs.statuses() == ["error", "skipped", "ok"]
    assert not is_running(call["pid"])
    assert not (directory / "seen").exists()


async def test_the_group_is_tried_only_once_the_prerun_opens(enso, jobs):
    jobs.write(prerun="exit 1", concurrency_group="mail")
    async with enso.offline():
        with locked(enso.home.jobs / ".concurrency/mail.lock"):
            assert (await jobs.run())["status"] == "no_work"


async def test_each_job_keeps_its_newest_runs_until_they_are_old(enso, jobs):
    enso.configure(runs={"keep": 2})
    for name in ("old", "rare", "busy"):
        jobs.write(name, prerun="exit 1")
    async with enso.offline():
        await jobs.run("old")
        enso.sql("UPDATE _enso_runs SET ended_at = 1")
        for name in ("rare", "busy", "busy", "busy"):
            await jobs.run(name)
    async with enso.running():
        await eventually(
            lambda: enso.sql("SELECT id FROM _enso_runs ORDER BY id") == [(2,), (4,), (5,)]
        )
        assert [run["id"] for run in await enso.call("jobs.runs.list", job="busy", before=5)] == [4]
    assert enso.sql("SELECT count(*) FROM _enso_attempts") == [(3,)]


async def test_a_manual_run_is_recovered_only_once_its_process_is_dead(enso, jobs):
    jobs.write(prompt="SLEEP: 60")
    by_hand = enso.spawn("job", "run", "demo")
    (call,) = until(enso.calls)
    async with enso.running():
        await jobs.tick()
        assert (await jobs.run())["status"] == "skipped"
        assert jobs.statuses() == ["running"]
        by_hand.kill()
        by_hand.wait()
        await jobs.tick()
        assert jobs.statuses() == ["error"]
    assert not is_running(call["pid"])
    assert jobs.said() == []


@pytest.mark.slow
def test_from_the_command_line(enso):
    enso.serve()
    script = ("--prerun-script", 'read -r word; [ "$word" = go ] || exit 2')
    made = enso.cli("job", "create", "a", "--schedule", "@yearly", "--prompt", "SAY: hi", *script)
    assert "warning" not in made.stdout
    ran = json.loads(enso.cli("job", "run", "a", "--input", "-", "--json", input="go\n").stdout)
    assert ran.keys() >= {"ok", "status", "run_id", "output", "exit_code", "task"}
    assert "turn 1: ok" in enso.cli("runs", "show", ran["run_id"]).stdout
    assert enso.json("job", "run", "a", code=1)["status"] == "prerun_error"
    assert "status 2" in enso.cli("runs", "list", "--job", "a").stdout
    assert "(disabled)" in enso.cli("job", "update", "a", "--disabled").stdout
    assert "SAY: hi" in enso.cli("job", "show", "a").stdout
    (enso.home.jobs / "a/JOB.md").write_text("no header")
    assert "a/JOB.md: line 1: start with a header" in enso.cli("job", "list").stdout
