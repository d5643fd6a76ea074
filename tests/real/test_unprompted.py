"""What a CLI does beside a plain turn: asides, subagents, goals, forms and withdrawn questions."""

import json
import sys

import pytest

from tests.real.person import Person, steps, write_file
from tests.support.harness import ROOT, is_running, until

pytestmark = pytest.mark.real
codex = pytest.mark.parametrize("real", ["codex"], indirect=True)
claude = pytest.mark.parametrize("real", ["claude"], indirect=True)
both = pytest.mark.parametrize("real", ["claude", "codex"], indirect=True)
QUESTION = {"title": "May I delete the old snapshots?", "options": ["Delete", "Keep"]}
ASIDE = f"TOOL: request_user_input_async {json.dumps({'questions': [QUESTION]})}"
WAIT = "RUN: until [ -e go ]; do sleep 0.1; done"


@pytest.fixture
def person(real):
    real.start_anew()
    return Person(real)


def go(real):
    (real.home.workspace("default") / "go").touch()


def output_tokens(real):
    return real.sql("SELECT sum(output_tokens) FROM _enso_usage")[0][0]


def spawn(order, fork="none"):
    task = {"task_name": "helper", "fork_turns": fork, "message": f"Do this.\n{order}"}
    return f"TOOL: spawn_agent {json.dumps(task)}"


@codex
def test_a_message_and_a_question_arrive_while_the_agent_works_on(real, person):
    notice = 'TOOL: send_message_to_user_async {"message": "The disk is full."}'
    person.say(steps(notice, ASIDE, WAIT))
    assert person.reply() == "The disk is full."
    assert QUESTION["title"] in person.answer("Keep")
    go(real)
    until(lambda: "Answer: Keep" in json.dumps(real.model.requests[-1]))
    assert "disk is full" not in person.reply()


@codex
def test_a_question_outlasts_the_agents_last_words_and_its_answer_is_acted_on(real, person):
    person.say(steps(ASIDE, "SAY: The rest is done."))
    assert person.reply() == "The rest is done."
    person.answer_in_words("Yes.\nSAY: They are deleted.")
    assert person.reply() == "They are deleted."


@codex
@pytest.mark.parametrize("args", [[], ["--ephemeral"]], ids=["live", "once"])
def test_a_question_that_nobody_can_answer_is_in_the_reply(real, args):
    real.start_anew()
    real.configure(providers={"codex": {"args": args}})
    said = real.cli("chat", steps(ASIDE, "RUN: true", "SAY: Done.")).stdout
    assert "Done." in said and QUESTION["title"] in said


@codex
def test_goals_are_off_even_in_a_session_that_has_one(real, person):
    goal = 'TOOL: create_goal {"objective": "Never rest"}'
    real.configure(providers={"codex": {"args": ["--enable", "goals"]}})
    person.say(goal)
    until(lambda: len(real.model.requests) >= 2)
    person.ask("/stop")
    real.configure(providers={"codex": {"args": []}})
    person.say(goal)
    until(lambda: "NO TOOL" in person.reply())
    until(lambda: output_tokens(real) >= 10 * (len(real.model.requests) - 1))  # One may be cut off.


@codex
@pytest.mark.parametrize("fork", ["none", "all"])
def test_a_subagent_has_its_edit_shown_and_its_tokens_counted(real, person, fork):
    outside = real.user_home / "shopping.txt"
    person.ask("SAY: first")
    person.say(spawn(write_file(real, outside, "coffee"), fork))
    assert f"+++ {outside}\n@@\n+coffee" in person.answer("Allow")
    person.reply()
    assert outside.exists()
    assert output_tokens(real) == 10 * len(real.model.requests)


@claude
def test_the_tokens_of_claude_codes_subagent_are_counted(real, person):
    task = {"description": "Help", "prompt": "Do this.\nSAY: done", "run_in_background": False}
    person.ask(f"TOOL: Agent {json.dumps(task)}")
    assert len(real.model.requests) >= 3
    assert output_tokens(real) == 10 * len(real.model.requests)


@codex
@pytest.mark.parametrize("by_subagent", [True, False])
def test_stop_ends_what_goes_on_after_the_agents_last_words(real, by_subagent):
    real.use(bypass=True)
    person, file = Person(real), real.home.workspace("default") / "pid"
    call = {"cmd": "echo $$ > pid; sleep 300", "yield_time_ms": 30_000 if by_subagent else 250}
    order = f"TOOL: exec_command {json.dumps(call)}"
    if by_subagent:
        person.say(spawn(order))
    else:
        person.ask(order)
    pid = int(until(lambda: file.exists() and file.read_text()))
    assert is_running(pid)
    person.ask("/stop")
    until(lambda: not is_running(pid))


@both
def test_a_tool_servers_form_is_filled_in_and_its_link_is_shown(real):
    real.start_anew()
    server = {"command": sys.executable, "args": [str(ROOT / "tests/support/asking_server.py")]}
    if real.provider == "claude":
        servers = {"mcpServers": {"inn": server | {"alwaysLoad": True}}}
        args = [f"--mcp-config={json.dumps(servers)}", "--allowedTools=mcp__inn"]
    else:
        server |= {"required": True, "default_tools_approval_mode": "approve"}
        args = [f"-c=mcp_servers.inn.{key}={json.dumps(value)}" for key, value in server.items()]
    real.configure(providers={real.provider: {"args": args}})
    person = Person(real)
    fields = {"nights": {"type": "integer"}, "view": {"type": "boolean"}}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    person.say(f"TOOL: book {json.dumps({'message': 'Your stay', 'requestedSchema': schema})}")
    assert "nights" in person.answer_in_words("a few")
    assert "whole number" in person.answer_in_words("3")
    person.answer("Yes")
    assert '{"action": "accept", "content": {"nights": 3, "view": true}}' in person.reply()

    link = {"mode": "url", "message": "Pay", "url": "https://inn.example/pay", "elicitationId": "1"}
    person.say(f"TOOL: book {json.dumps(link)}")
    assert link["url"] in person.answer("Decline")
    assert '"decline"' in person.reply()


@claude
def test_a_question_is_withdrawn_when_a_hook_of_the_owners_answers_it_first(real):
    decision = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
    script = f"{WAIT.removeprefix('RUN: ')}; echo '{json.dumps({'hookSpecificOutput': decision})}'"
    hooks = {"PermissionRequest": [{"hooks": [{"type": "command", "command": script}]}]}
    real.write(".claude/settings.json", json.dumps({"hooks": hooks}))
    real.start_anew()
    real.configure(agent={"sandbox": False})  # In it no hook runs.
    person = Person(real)
    person.say("RUN: perl -e 'select undef, undef, undef, 0.1 until -e q(end)'")
    assert "Asked because: " in until(lambda: list(person.questions.queue))[0]["text"]
    go(real)
    until(lambda: real.sql("SELECT 1 FROM _enso_outbox WHERE verdict IS NOT NULL"))
    (real.home.workspace("default") / "end").touch()
    assert person.reply().startswith("RESULT")
