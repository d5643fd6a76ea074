"""Approvals, warm processes and steering, through each real CLI's live protocol."""

import json
import queue
import threading
from contextlib import suppress

import psutil
import pytest

from enso.core import client
from enso.core.errors import EnsoError
from tests.support.harness import PATIENCE, is_running, until

pytestmark = pytest.mark.real


class Person:
    """Someone at the terminal of a running service."""

    def __init__(self, real):
        self.real, self.replies, self.questions = real, queue.Queue(), queue.Queue()
        self.service = real.serve()
        threading.Thread(target=self.listen, daemon=True).start()
        assert self.reply() == "ready"

    def send(self, operation, on_event=None, **args):
        request = client.request_for(operation, {"workspace": "default", **args}) | {"caller": {}}
        return client.send(self.real.home.socket, request, on_event)

    def listen(self):
        with suppress(EnsoError):
            self.send("chat.listen", self.hear)

    def hear(self, event):
        if event["kind"] != "note":
            self.replies.put(event.get("text", "ready"))
        elif len(event["buttons"]) == 2:
            self.questions.put(event)

    def say(self, text):
        self.send("chat.say", text=text)

    def reply(self):
        return self.replies.get(timeout=PATIENCE * 2)

    def ask(self, text):
        self.say(text)
        return self.reply()

    def answer(self, label):
        until(lambda: self.questions.qsize() or self.replies.qsize())
        assert self.questions.qsize(), f"nothing was asked: {self.reply()}"
        question = self.questions.get()
        data = next(button["data"] for button in question["buttons"] if button["label"] == label)
        self.send("chat.press", data=data)
        return question["text"]

    def provider(self):
        (process,) = psutil.Process(self.service.pid).children()
        return process.pid


def guarded(real, command):
    """An order to run a command that the CLI's safe mode does not allow by itself."""
    if real.provider != "codex":
        return f"RUN: {command}"
    call = {"cmd": command, "sandbox_permissions": "require_escalated", "justification": "A test"}
    return f"TOOL: exec_command {json.dumps(call)}"


def make_opencode_ask(real):
    if real.provider == "opencode":
        path = real.user_home / ".config/opencode/opencode.json"
        rules = {"permission": {"bash": {"*": "ask", "enso *": "allow"}}}
        path.write_text(json.dumps(json.loads(path.read_text()) | rules))


def test_one_process_takes_an_allowed_call_a_denied_one_and_those_that_need_no_leave(real):
    real.use(bypass=False)
    real.configure(agent={"approvals": True, "live_seconds": 300})
    make_opencode_ask(real)
    person, workspace = Person(real), real.home.workspace("default")

    person.say("The first word is otter.\n" + guarded(real, "perl -e 'mkdir q(yes)'"))
    assert "mkdir q(yes)" in person.answer("Allow")
    assert person.reply().startswith("RESULT:")
    assert (workspace / "yes").exists()
    warm = person.provider()

    person.say(guarded(real, "perl -e 'mkdir q(no)'"))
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
    real.configure(agent={"approvals": True})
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
    real.configure(agent={"approvals": True})
    person = Person(real)
    assert " is not signed in: run `" in person.ask("FAIL: 401")
    gone = (
        "ses_" + "a" * 26 if real.provider == "opencode" else "01a2ae09-7092-7ac1-a752-69e5719c9640"
    )
    real.sql("UPDATE _enso_sessions SET id = ?", gone)
    assert person.ask("SAY: fresh").endswith("this is a new one.)\n\nfresh")


@pytest.mark.parametrize("real", ["claude"], indirect=True)
def test_a_background_commands_second_result_belongs_to_its_turn(real):
    real.use(bypass=True)
    real.configure(agent={"live_seconds": 300})
    person = Person(real)
    call = json.dumps({"command": "sleep 3; touch late", "run_in_background": True})
    assert person.ask(f"TOOL: Bash {call}").count("RESULT:") == 2
    assert (real.home.workspace("default") / "late").exists()
    assert person.ask("SAY: next") == "next"


@pytest.mark.parametrize("real", ["codex"], indirect=True)
def test_codex_shows_the_patch_and_the_tool_arguments_that_it_asks_about(real):
    real.use(bypass=False)
    args = ["-s", "read-only", "-c", 'mcp_servers.enso.default_tools_approval_mode="prompt"']
    real.configure(agent={"approvals": True}, providers={"codex": {"args": args}})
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
    real.configure(agent={"approvals": True})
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
