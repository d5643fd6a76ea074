"""Approvals, warm processes and steering, through each real CLI's live protocol."""

import json

import psutil
import pytest

from tests.real.person import Person, needing_approval
from tests.support.harness import is_running, until

pytestmark = pytest.mark.real


def make_opencode_ask(real):
    if real.provider == "opencode":
        path = real.user_home / ".config/opencode/opencode.json"
        rules = {"permission": {"bash": {"*": "ask", "enso *": "allow"}}}
        path.write_text(json.dumps(json.loads(path.read_text()) | rules))


def test_one_process_takes_an_allowed_call_a_denied_one_and_those_that_need_no_leave(real):
    real.use(bypass=False)
    make_opencode_ask(real)
    person, workspace = Person(real), real.home.workspace("default")

    person.say("The first word is otter.\n" + needing_approval(real, "perl -e 'mkdir q(yes)'"))
    assert "mkdir q(yes)" in person.answer("Allow")
    assert person.reply().startswith("RESULT:")
    assert (workspace / "yes").exists()
    warm = person.provider()

    person.say(needing_approval(real, "perl -e 'mkdir q(no)'"))
    assert "mkdir q(no)" in person.answer("Deny")
    assert person.reply()
    assert not (workspace / "no").exists()

    assert "is running" in person.ask("RUN: enso status")
    search = 'memory_search {"query": "otter"}'
    if real.provider == "grok":
        search = 'use_tool {"tool_name": "enso__memory_search", "tool_input": {"query": "otter"}}'
    assert "The first word" in person.ask(f"TOOL: {search}")
    assert person.provider() == warm

    psutil.Process(warm).kill()
    until(lambda: not psutil.Process(person.service.pid).children())
    assert person.ask("SAY: resumed") == "resumed"
    assert "The first word is otter.\\n" in json.dumps(real.model.requests[-1])
    assert real.sql("SELECT input_tokens, output_tokens FROM _enso_usage")[-1] == (80, 10)


def test_with_the_bypass_flag_nothing_is_asked_and_a_turn_can_be_steered_and_stopped(real):
    real.use(bypass=True)
    make_opencode_ask(real)
    person, workspace = Person(real), real.home.workspace("default")

    person.say("RUN: sh -c 'touch began; while [ ! -e go ]; do sleep 0.1; done'")
    until((workspace / "began").exists)
    assert person.ask("/steer Also this.\nSAY: steered") == "Added to the running turn."
    (workspace / "go").touch()
    assert person.reply() == "steered"

    person.say("RUN: sh -c 'echo $$ > pid; sleep 300'")
    pid = int(until(lambda: (workspace / "pid").exists() and (workspace / "pid").read_text()))
    assert person.ask("/stop") == "Stopped."
    until(lambda: not is_running(pid))
    assert person.questions.empty()


def test_a_lost_session_is_replaced_and_being_signed_out_is_explained(real):
    real.use(bypass=False)
    person = Person(real)
    assert " is not signed in: run `" in person.ask("FAIL: 401")
    gone = (
        "ses_" + "a" * 26 if real.provider == "opencode" else "01a2ae09-7092-7ac1-a752-69e5719c9640"
    )
    real.sql("UPDATE _enso_sessions SET id = ?", gone)
    assert person.ask("SAY: fresh").endswith("this is a new one.)\n\nfresh")


@pytest.mark.parametrize("real", ["claude"], indirect=True)
def test_a_background_command_holds_nothing_up_and_its_result_follows(real):
    real.use(bypass=True)
    person, workspace = Person(real), real.home.workspace("default")

    def in_background(command):
        return f"TOOL: Bash {json.dumps({'command': command, 'run_in_background': True})}"

    assert "in background" in person.ask(in_background("until [ -e go ]; do sleep 0.1; done"))
    (workspace / "go").touch()
    assert person.reply().startswith("RESULT:")
    assert "in background" in person.ask(in_background("echo $$ > pid; sleep 600"))
    assert person.ask("SAY: next").endswith("next")
    pid = int(until((workspace / "pid").read_text))
    assert is_running(pid)  # A live process takes the next turn beside it.
    person.ask("/stop")
    until(lambda: not is_running(pid))


@pytest.mark.parametrize("real", ["codex"], indirect=True)
def test_codex_shows_the_patch_and_the_tool_arguments_that_it_asks_about(real):
    real.use(bypass=False)
    args = ["-s", "read-only", "-c", 'mcp_servers.enso.default_tools_approval_mode="prompt"']
    real.configure(providers={"codex": {"args": args}})
    person = Person(real)
    patch = "apply_patch <<'END'\n*** Begin Patch\n*** Add File: new\n+heron\n*** End Patch\nEND"
    person.say(f"TOOL: exec_command {json.dumps({'cmd': patch})}")
    assert "heron" in person.answer("Allow")
    person.reply()
    assert (real.home.workspace("default") / "new").read_text() == "heron\n"
    person.say('TOOL: memory_search {"query": "Patch"}')
    assert '{"query": "Patch"}' in person.answer("Allow")
    assert "items" in person.reply()


@pytest.mark.parametrize("real", ["grok"], indirect=True)
def test_grok_keeps_accepting_edits_and_a_deny_rule_keeps_it_from_running_live(real):
    real.use(bypass=False)
    person, workspace = Person(real), real.home.workspace("default")
    edit = {"file_path": str(workspace / "new"), "old_string": "", "new_string": "heron"}
    person.ask(f"TOOL: search_replace {json.dumps(edit)}")
    assert (workspace / "new").read_text() == "heron"
    real.configure(providers={"grok": {"args": ["--always-approve", "--deny", "Bash(touch*)"]}})
    person.ask("RUN: touch denied")
    assert not (workspace / "denied").exists()


@pytest.mark.parametrize("real", ["grok"], indirect=True)
def test_grok_gives_up_on_an_outage_in_good_time(real):
    real.use(bypass=False)
    assert "cannot reach its model" in real.cli("chat", "FAIL: 500", code=1).stdout
    assert len(real.model.requests) <= 4
